package model

// A forward pass that computes only the tokens that a prefix cache lacks.

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/prefixes"
	"fullstep/kernels"
)

// isBatchInvariant reports whether leaving work out of a batch changes no bit of the rest. Only then may earlier
// work be reused, since a resumed run reuses other work than an uninterrupted one, and must give the same results.
func (m *Model) isBatchInvariant() bool {
	dependsOnLength := m.Config.described.rotaries.byLength().usualLength > 0
	return kernels.IsBatchInvariant(m.device) && m.workers() == 1 && !m.Config.hasDeltaNet() && !dependsOnLength
}

// prefixCache is nil unless the context asks for one.
func (m *Model) prefixCache(ctx context.Context) *prefixes.Cache {
	if !m.isBatchInvariant() {
		return nil
	}
	return prefixes.Of(ctx, m, m.prefixCacheBytes())
}

func (m *Model) prefixCacheBytes() int64 { return m.device.FreeMemory() / 10 }

// infer is forward, with a cache unless that is nil. The tokens that the cache lacks go through the layers as a
// forest of their own, and attend to the others too.
func (p *pass) infer(cache *prefixes.Cache, visit cacheVisitor) *device.Buffer {
	if cache == nil {
		return p.forward(visit)
	}
	parents := p.tree.Parents()
	found, wanted := cache.Find(p.tree.Tokens, parents)
	states := p.newStates(found, wanted)
	defer states.free()
	fresh := p.passAfter(states, parents)
	defer fresh.scope.Free()
	past := &fresh.layout.past
	size, pastSize := p.tokens.Shape().Size(), past.Ends.Shape().Size()

	var hiddenState *device.Buffer // nil, like the keys and values, if no token is missing
	if states.missing != nil {
		hiddenState = fresh.embed()
	}
	for index := range p.layers {
		keys, values := p.keyPart(index), p.valuePart(index)
		var saved activations[*device.Buffer]
		if input := hiddenState; input != nil {
			past.Keys = fresh.scope.Keep(states.uploadKnown(keys, pastSize))
			past.Values = fresh.scope.Keep(states.uploadKnown(values, pastSize))
			hiddenState, saved = fresh.forwardLayer(index, input, savesForCache)
			device.Free(input, past.Keys, past.Values)
		}
		if visit == nil {
			states.fetch(keys, saved.key)
			states.fetch(values, saved.value)
		} else {
			key := fresh.scope.Keep(states.complete(keys, saved.key, size))
			value := fresh.scope.Keep(states.complete(values, saved.value, size))
			visit(index, activations[*device.Buffer]{key: key, value: value})
			device.Free(key, value)
		}
		device.Free(saved.key, saved.value)
	}
	whole := p.scope.Keep(states.complete(p.hiddenPart(), hiddenState, size))
	cache.Add(p.tree.Tokens, parents, states.byNode, wanted)
	return whole
}

// passAfter is a pass over the missing nodes, whose past is the known ones. It lacks the past's keys and values.
func (p *pass) passAfter(states *tokenStates, parents []int32) *pass {
	fresh := p.passOver(subforest(p.tree, states.missing), nil, nil)
	past := &fresh.layout.past
	pastSize := max(256, powerOfTwo(len(states.known))) // few sizes, since each is another program
	pastTree := subforest(p.tree, states.known)
	past.Depths = fresh.scope.Keep(p.device.Ints(pad(pastTree.Depths, pastSize), pastSize))
	past.Ends = fresh.scope.Keep(p.device.Ints(pad(pastTree.Ends, pastSize), pastSize))
	size := fresh.tokens.Shape().Size()
	past.Anchors = fresh.scope.Keep(p.device.Ints(anchors(parents, states.known, states.missing, size), size))
	return fresh
}

// subforest numbers some of a tree's nodes anew, in their order. They keep their depths.
func subforest(tree data.Tree, nodes []int32) (forest data.Tree) {
	for _, node := range nodes {
		end, _ := slices.BinarySearch(nodes, tree.Ends[node])
		forest.Tokens = append(forest.Tokens, tree.Tokens[node])
		forest.Depths = append(forest.Depths, tree.Depths[node])
		forest.Ends = append(forest.Ends, int32(end))
	}
	return forest
}

// anchors gives each missing node's nearest known ancestor, as an index into known. It is −1 for none, and for padding.
func anchors(parents, known, missing []int32, size int) []int32 {
	anchors := slices.Repeat([]int32{-1}, size)
	for i, node := range missing {
		if parent, isKnown := slices.BinarySearch(known, parents[node]); isKnown {
			anchors[i] = int32(parent)
		} else if parent, isMissing := slices.BinarySearch(missing, parents[node]); isMissing {
			anchors[i] = anchors[parent]
		}
	}
	return anchors
}
