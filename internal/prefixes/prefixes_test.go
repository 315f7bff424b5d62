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

func TestATokenIsKnownOnlyAfterTheSamePrefix(t *testing.T) {
	cache := Of(Keep(t.Context()), "model", 100)
	cache.Add([]int32{1, 2, 3}, []int32{-1, 0, 1}, states("a", "b", "c"))
	// The rows 1 2, 1 3 2 and 2 3.
	found := cache.Find([]int32{1, 2, 3, 2, 2, 3}, []int32{-1, 0, 0, 2, -1, 4})
	assert.Equal(t, states("a", "b", "", "", "", ""), found)
}

func TestAFullCacheKeepsWhatItHas(t *testing.T) {
	cache := Of(Keep(t.Context()), "model", 2)
	chain := []int32{-1, 0, 1}
	cache.Add([]int32{1, 2, 3}, chain, states("a", "b", "c"))
	cache.Add([]int32{4, 5, 6}, chain, states("d", "e", "f"))
	assert.Equal(t, states("a", "b", ""), cache.Find([]int32{1, 2, 3}, chain))
	assert.Equal(t, states("", "", ""), cache.Find([]int32{4, 5, 6}, chain))
}

func TestModelsShareTheRoomButNotTheStates(t *testing.T) {
	assert.Nil(t, Of(t.Context(), "policy", 1))
	ctx := Keep(t.Context())
	tokens, chain := []int32{1, 2}, []int32{-1, 0}
	Of(ctx, "policy", 3).Add(tokens, chain, states("a", "b"))
	Of(ctx, "reward model", 3).Add(tokens, chain, states("c", "d"))
	assert.Equal(t, states("a", "b"), Of(Keep(ctx), "policy", 3).Find(tokens, chain))
	assert.Equal(t, states("c", ""), Of(ctx, "reward model", 3).Find(tokens, chain))
}
