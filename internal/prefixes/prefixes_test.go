package prefixes

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func states(texts ...string) (states [][]byte) {
	for _, text := range texts {
		states = append(states, nil)
		if text != "" {
			states[len(states)-1] = []byte(text)
		}
	}
	return states
}

func add(cache *Cache, tokens, parents []int32, states [][]byte) {
	_, wanted := cache.Find(tokens, parents)
	cache.Add(tokens, parents, states, wanted)
}

func find(cache *Cache, tokens, parents []int32) [][]byte {
	found, _ := cache.Find(tokens, parents)
	return found
}

func TestSparinglyATokenIsKeptOnItsSecondUse(t *testing.T) {
	cache := Of(Sparingly(Keep(t.Context())), "model", 100)
	tokens, parents := []int32{1, 2, 3, 4}, []int32{-1, 0, 1, 0} // the rows 1 2 3 and 1 4
	add(cache, tokens, parents, states("a", "b", "c", "d"))
	add(cache, []int32{1, 2, 5}, []int32{-1, 0, 1}, states("a", "b", "e"))
	assert.Equal(t, states("a", "b", "", ""), find(cache, tokens, parents))
}

func TestATokenIsKnownOnlyAfterTheSamePrefix(t *testing.T) {
	cache := Of(Keep(t.Context()), "model", 100)
	add(cache, []int32{1, 2, 3}, []int32{-1, 0, 1}, states("a", "b", "c"))
	// The rows 1 2, 1 3 2 and 2 3.
	found := find(cache, []int32{1, 2, 3, 2, 2, 3}, []int32{-1, 0, 0, 2, -1, 4})
	assert.Equal(t, states("a", "b", "", "", "", ""), found)
}

func TestAFullCacheKeepsWhatItHas(t *testing.T) {
	cache := Of(Keep(t.Context()), "model", 2)
	chain := []int32{-1, 0, 1}
	add(cache, []int32{1, 2, 3}, chain, states("a", "b", "c"))
	add(cache, []int32{4, 5, 6}, chain, states("d", "e", "f"))
	assert.Equal(t, states("a", "b", ""), find(cache, []int32{1, 2, 3}, chain))
	assert.Equal(t, states("", "", ""), find(cache, []int32{4, 5, 6}, chain))
}

func TestModelsShareTheRoomButNotTheStates(t *testing.T) {
	assert.Nil(t, Of(t.Context(), "policy", 1))
	ctx := Keep(t.Context())
	tokens, chain := []int32{1, 2}, []int32{-1, 0}
	add(Of(ctx, "policy", 3), tokens, chain, states("a", "b"))
	add(Of(ctx, "reward model", 3), tokens, chain, states("c", "d"))
	assert.Equal(t, states("a", "b"), find(Of(Keep(ctx), "policy", 3), tokens, chain))
	assert.Equal(t, states("c", ""), find(Of(ctx, "reward model", 3), tokens, chain))
}
