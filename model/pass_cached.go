package model

// A forward pass that computes only the tokens that a prefix cache lacks.

import (
	"context"
	"slices"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/lists"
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

// infer is forward, with a cache unless that is nil.
func (p *pass) infer(cache *prefixes.Cache, visit cacheVisitor) *device.Buffer {
	if cache == nil {
		return p.forward(visit)
	}
	parents := p.tree.Parents()
	states, wanted := cache.Find(p.tree.Tokens, parents)
	p.computeMissing(states, parents, func(node int) bool { return wanted[node] || visit != nil })
	cache.Add(p.tree.Tokens, parents, states, wanted)

	size := p.tokens.Shape().Size()
	for index := 0; visit != nil && index < len(p.layers); index++ {
		key := p.scope.Keep(p.uploadPart(states, p.keyPart(index), size))
		value := p.scope.Keep(p.uploadPart(states, p.valuePart(index), size))
		visit(index, activations[*device.Buffer]{key: key, value: value})
		device.Free(key, value)
	}
	return p.scope.Keep(p.uploadPart(states, p.hiddenPart(), size))
}

// computeMissing fills in the states that are nil. Their tokens go through the layers as a forest of their own, and attend to the others too.
// A state ends after its hidden state, unless its keys and values are needed.
func (p *pass) computeMissing(states [][]byte, parents []int32, needsKeys func(node int) bool) {
	var known, missing []int32
	for node, state := range states {
		if state != nil {
			known = append(known, int32(node))
			continue
		}
		missing = append(missing, int32(node))
		last := p.hiddenPart()
		if needsKeys(node) {
			last = p.valuePart(len(p.layers) - 1)
		}
		states[node] = make([]byte, last.end())
	}
	if missing == nil {
		return
	}
	statesOf := func(nodes []int32) [][]byte { return lists.Map(nodes, func(node int32) []byte { return states[node] }) }
	knownStates, newStates := statesOf(known), statesOf(missing)

	fresh := p.passOver(subforest(p.tree, missing), nil, nil)
	defer fresh.scope.Free()
	past := &fresh.layout.past
	pastSize := max(256, powerOfTwo(len(known))) // few sizes, since each is another program
	pastTree := subforest(p.tree, known)
	past.Depths = fresh.scope.Keep(p.device.Ints(pad(pastTree.Depths, pastSize), pastSize))
	past.Ends = fresh.scope.Keep(p.device.Ints(pad(pastTree.Ends, pastSize), pastSize))
	size := fresh.tokens.Shape().Size()
	past.Anchors = fresh.scope.Keep(p.device.Ints(anchors(parents, known, missing, size), size))

	hiddenState := fresh.embed()
	for index := range p.layers {
		past.Keys = fresh.scope.Keep(p.uploadPart(knownStates, p.keyPart(index), pastSize))
		past.Values = fresh.scope.Keep(p.uploadPart(knownStates, p.valuePart(index), pastSize))
		output, saved := fresh.forwardLayer(index, hiddenState, savesForCache)
		p.fetchPart(newStates, p.keyPart(index), saved.key)
		p.fetchPart(newStates, p.valuePart(index), saved.value)
		device.Free(append(list(saved.slots()), hiddenState, past.Keys, past.Values)...)
		hiddenState = output
	}
	p.fetchPart(newStates, p.hiddenPart(), hiddenState)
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

// statePart is where an array's row lies in a token's state. That holds the last hidden state, and then every layer's key and value.
type statePart struct {
	start, bytes int
	dimensions   []int
	narrow       bool // in the operand type
}

func (s statePart) end() int { return s.start + s.bytes }

func (m *Model) keyPart(layer int) statePart {
	c := m.Config
	bytes := c.KeyValueHeads * c.HeadWidth * m.device.Operand().Size()
	return statePart{start: m.hiddenPart().end() + 2*layer*bytes, bytes: bytes, dimensions: []int{c.KeyValueHeads, c.HeadWidth}, narrow: true}
}

func (m *Model) valuePart(layer int) statePart {
	part := m.keyPart(layer)
	part.start = part.end()
	return part
}

func (m *Model) hiddenPart() statePart {
	hiddenSize := m.Config.Width
	return statePart{bytes: hiddenSize * m.device.Float().Size(), dimensions: []int{hiddenSize}}
}

// fetchPart copies a row of the array into each state that has room for it.
func (p *pass) fetchPart(states [][]byte, part statePart, array *device.Buffer) {
	rows := p.stage(int(array.Shape().Memory()))
	array.CopyTo(rows)
	for i, state := range states {
		if len(state) >= part.end() {
			copy(state[part.start:part.end()], rows[i*part.bytes:])
		}
	}
}

// stage gives the same memory again and again, since as garbage it would double the heap.
func (p *pass) stage(bytes int) []byte {
	p.staging = slices.Grow(p.staging[:0], bytes)
	return p.staging[:bytes]
}

// uploadPart is the reverse of fetchPart. It pads to size rows, which nothing reads.
func (p *pass) uploadPart(states [][]byte, part statePart, size int) *device.Buffer {
	tensor := checkpoints.Tensor{DType: checkpoints.F32, Shape: append([]int{size}, part.dimensions...), Data: p.stage(size * part.bytes)}
	for i, state := range states {
		copy(tensor.Data[i*part.bytes:], state[part.start:part.end()])
	}
	if part.narrow && p.device.Precision() == device.BF16 {
		tensor.DType = checkpoints.BF16
		return p.device.Upload(tensor, p.device.Operand())
	}
	return p.device.Upload(tensor, p.device.Float())
}
