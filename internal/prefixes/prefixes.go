// Package prefixes is a prefix cache: it remembers what a model computed for the tokens that it has read.
// A search asks about longer and longer texts, and with it each token is read once.
//
// The cache travels in a context, since it must pass through the generators and scorers that users write.
package prefixes

import (
	"context"
	"sync"
)

type contextKey struct{}

// Keep gives a context within which models keep their prefixes. No model's weights may change in it.
func Keep(ctx context.Context) context.Context {
	if ctx.Value(contextKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, contextKey{}, new(sync.Map))
}

// Of gives a model's cache, which holds up to capacity bytes. It is nil outside Keep.
func Of(ctx context.Context, model any, capacity int64) *Cache {
	byModel, keeps := ctx.Value(contextKey{}).(*sync.Map)
	if !keeps {
		return nil
	}
	cache, _ := byModel.LoadOrStore(model, &Cache{room: capacity, entries: map[edge]entry{}})
	return cache.(*Cache)
}

// Cache is a trie of tokens, each with its state. Once it is full it takes no more. Every round of a search
// goes through all its problems, so evicting the oldest entries would evict each just before its next use.
type Cache struct {
	mutex   sync.Mutex
	entries map[edge]entry
	room    int64
}

// edge leads from an entry to a child.
type edge struct{ parent, token int32 }

type entry struct {
	id    int32
	state []byte
}

const (
	root    = 0
	missing = -1
)

// Find gives the state of each node of a forest, or nil where there is none. A parent comes before its children,
// and a root's is −1. The caller must not change the states.
func (c *Cache) Find(tokens, parents []int32) [][]byte {
	states := make([][]byte, len(tokens))
	c.walk(tokens, parents, func(node int, to edge) int32 {
		found, known := c.entries[to]
		if !known {
			return missing
		}
		states[node] = found.state
		return found.id
	})
	return states
}

// Add keeps the states of a forest's nodes, as far as there is room.
func (c *Cache) Add(tokens, parents []int32, states [][]byte) {
	c.walk(tokens, parents, func(node int, to edge) int32 {
		if found, known := c.entries[to]; known {
			return found.id
		}
		size := int64(len(states[node]))
		if size > c.room {
			return missing
		}
		c.room -= size
		added := entry{id: int32(len(c.entries) + 1), state: states[node]}
		c.entries[to] = added
		return added.id
	})
}

// walk visits each node whose parent has an entry. Visit gives the id of the node's own, or missing.
func (c *Cache) walk(tokens, parents []int32, visit func(node int, to edge) int32) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	ids := make([]int32, len(tokens))
	for node, token := range tokens {
		ids[node] = root
		if parents[node] >= 0 {
			ids[node] = ids[parents[node]]
		}
		if ids[node] != missing {
			ids[node] = visit(node, edge{ids[node], token})
		}
	}
}
