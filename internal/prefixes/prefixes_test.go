package prefixes

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/lists"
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

func TestATokenCanBeKeptOnlyOnItsSecondUse(t *testing.T) {
	cache := Of(OnSecondUse(Keep(t.Context())), "model", 1e6)
	tokens, parents := []int32{1, 2, 3, 4}, []int32{-1, 0, 1, 0} // the rows 1 2 3 and 1 4
	add(cache, tokens, parents, states("a", "b", "c", "d"))
	add(cache, []int32{1, 2, 5}, []int32{-1, 0, 1}, states("a", "b", "e"))
	assert.Equal(t, states("a", "b", "", ""), find(cache, tokens, parents))
}

func TestATokenIsKnownOnlyAfterTheSamePrefix(t *testing.T) {
	cache := Of(Keep(t.Context()), "model", 1e6)
	add(cache, []int32{1, 2, 3}, []int32{-1, 0, 1}, states("a", "b", "c"))
	// The rows 1 2, 1 3 2 and 2 3.
	found := find(cache, []int32{1, 2, 3, 2, 2, 3}, []int32{-1, 0, 0, 2, -1, 4})
	assert.Equal(t, states("a", "b", "", "", "", ""), found)
}

// large gives states that dwarf their entries.
func large(letters ...string) [][]byte {
	return states(lists.Map(letters, func(letter string) string { return strings.Repeat(letter, 10000) })...)
}

func TestAFullCacheKeepsWhatItHas(t *testing.T) {
	ctx := Keep(t.Context())
	cache := Of(ctx, "model", 20000)
	chain := []int32{-1, 0, 1}
	add(cache, []int32{1, 2, 3}, chain, large("a", "b", "c"))
	add(cache, []int32{4, 5, 6}, chain, large("d", "e", "f"))
	assert.Equal(t, large("a", "b", ""), find(cache, []int32{1, 2, 3}, chain))
	assert.Equal(t, large("", "", ""), find(cache, []int32{4, 5, 6}, chain))

	roomier := Of(ctx, "model", 1e6)
	add(roomier, []int32{1, 2, 3}, chain, large("a", "b", "c"))
	assert.Equal(t, large("a", "b", "c"), find(cache, []int32{1, 2, 3}, chain))
}

func TestTokensThatWereOnlySeenTakeRoomToo(t *testing.T) {
	cache := Of(OnSecondUse(Keep(t.Context())), "model", 10*entryBytes)
	for token := range int32(100) {
		add(cache, []int32{token}, []int32{-1}, states("a"))
	}
	assert.Len(t, cache.entries, 10)
}

func TestModelsShareTheRoomButNotTheStates(t *testing.T) {
	assert.Nil(t, Of(t.Context(), "policy", 1))
	ctx := Keep(t.Context())
	tokens, chain := []int32{1, 2}, []int32{-1, 0}
	add(Of(ctx, "policy", 30000), tokens, chain, large("a", "b"))
	add(Of(ctx, "reward model", 30000), tokens, chain, large("c", "d"))
	assert.Equal(t, large("a", "b"), find(Of(Keep(ctx), "policy", 30000), tokens, chain))
	assert.Equal(t, large("c", ""), find(Of(ctx, "reward model", 30000), tokens, chain))
}
