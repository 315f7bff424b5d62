// Package prefixes is a prefix cache: it remembers what a model computed for the tokens that it has read.
// A search asks about longer and longer texts, and with it each token is read once.
//
// The cache travels in a context, since it must pass through the generators and scorers that users write.
package prefixes

import (
	"context"
	"slices"
	"sync"
)

type contextKey struct{}

// Keep gives a context within which models keep their prefixes. No model's weights may change in it.
func Keep(ctx context.Context) context.Context {
	if ctx.Value(contextKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, contextKey{}, &store{entries: map[edge]entry{}, roots: map[any]int32{}})
}

type secondUseKey struct{}

// OnSecondUse is for texts that mostly end in tokens never read again, as comparisons of two solutions do. Within
// its context a token is kept only on its second use, whether by another row or by a later call.
func OnSecondUse(ctx context.Context) context.Context {
	return context.WithValue(ctx, secondUseKey{}, true)
}

// Of gives a model's cache, or nil outside Keep. It takes states while those of all the context's models are within capacity bytes.
func Of(ctx context.Context, model any, capacity int64) *Cache {
	shared, keeps := ctx.Value(contextKey{}).(*store)
	if !keeps {
		return nil
	}
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	if shared.roots[model] == missing {
		shared.roots[model] = -int32(len(shared.roots) + 1)
	}
	return &Cache{store: shared, root: shared.roots[model], capacity: capacity, onSecondUse: ctx.Value(secondUseKey{}) != nil}
}

// Cache is a trie of tokens, each with its state. Once it is full it takes no more. Every round of a search
// goes through all its problems, so evicting the oldest entries would evict each just before its next use.
type Cache struct {
	*store
	root        int32
	capacity    int64
	onSecondUse bool
}

// store holds the tries of all the models. Entries have positive ids, and the models' roots negative ones.
type store struct {
	mutex   sync.Mutex
	roots   map[any]int32
	entries map[edge]entry
	bytes   int64
}

// edge leads from an entry to a child.
type edge struct{ parent, token int32 }

type entry struct {
	id    int32
	state []byte // nil if the token has been seen but not kept
}

const (
	missing    = 0   // the id of no entry
	entryBytes = 100 // about what one takes in the map, besides its state
)

// Find gives the state of each node of a forest, or nil where there is none, and says which of the missing ones are
// worth an Add. A parent comes before its children, and a root's is −1. The caller must not change the states.
func (c *Cache) Find(tokens, parents []int32) (states [][]byte, wanted []bool) {
	states = make([][]byte, len(tokens))
	wanted = make([]bool, len(tokens))
	rows := countRows(parents)
	c.walk(tokens, parents, func(node int, to edge) int32 {
		own, seen := c.entries[to]
		states[node] = own.state
		if own.state != nil || !c.hasRoom() {
			return own.id
		}
		wanted[node] = !c.onSecondUse || seen || rows[node] > 1
		if !seen {
			own.id = int32(len(c.entries) + 1)
			c.entries[to] = own
			c.bytes += entryBytes
		}
		return own.id
	})
	return states, wanted
}

// Add keeps the states that Find wanted, as far as there is room.
func (c *Cache) Add(tokens, parents []int32, states [][]byte, wanted []bool) {
	c.walk(tokens, parents, func(node int, to edge) int32 {
		own := c.entries[to]
		if own.state != nil {
			return own.id
		}
		if !wanted[node] || !c.hasRoom() {
			return missing
		}
		c.bytes += int64(len(states[node]))
		c.entries[to] = entry{own.id, states[node]}
		return own.id
	})
}

func (c *Cache) hasRoom() bool { return c.bytes < c.capacity }

// countRows counts the leaves at or below each node.
func countRows(parents []int32) []int {
	rows := make([]int, len(parents))
	for node, parent := range slices.Backward(parents) {
		rows[node] = max(1, rows[node])
		if parent >= 0 {
			rows[parent] += rows[node]
		}
	}
	return rows
}

// walk visits each node whose parent has an entry. Visit gives the id of the node's own, or missing.
func (c *Cache) walk(tokens, parents []int32, visit func(node int, to edge) int32) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	ids := make([]int32, len(tokens))
	for node, token := range tokens {
		ids[node] = c.root
		if parents[node] >= 0 {
			ids[node] = ids[parents[node]]
		}
		if ids[node] != missing {
			ids[node] = visit(node, edge{ids[node], token})
		}
	}
}
