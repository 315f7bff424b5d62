package model

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
)

// layout is what a layer needs of the tree.
type layout[T any] struct {
	cos, sin, depths, ends T
	past                   kernels.Past[T] // only with a prefix cache

	// Only a DeltaNet layer has these.
	parents    T
	chunks     kernels.Chunks[T]
	promptEnds T // the nodes whose states the cache needs, if any
}

func (l *layout[T]) slots() []*T {
	return []*T{&l.cos, &l.sin, &l.depths, &l.ends, &l.parents, &l.chunks.Nodes, &l.chunks.Parents, &l.chunks.Places, &l.promptEnds,
		&l.past.Keys, &l.past.Values, &l.past.Depths, &l.past.Ends, &l.past.Anchors}
}

// uploadLayout pads the tree to size with roots that have no children. It leaves RoPE's tables to the caller.
func (m *Model) uploadLayout(tree data.Tree, size int, promptEnds []int32) (l layout[*device.Buffer]) {
	d := m.device
	ends := slices.Clone(tree.Ends)
	for len(ends) < size {
		ends = append(ends, int32(len(ends)+1))
	}
	l.depths = d.Ints(pad(tree.Depths, size), size)
	l.ends = d.Ints(ends, size)
	if !m.Config.hasDeltaNet() {
		return l
	}
	l.parents = d.Ints(append(tree.Parents(), slices.Repeat([]int32{-1}, size-len(tree.Tokens))...), size)
	if kernels.NeedsChunks(d) {
		l.chunks = kernels.UploadChunks(d, tree, size, promptEnds)
	}
	if promptEnds != nil {
		l.promptEnds = d.Ints(promptEnds, len(promptEnds))
	}
	return l
}

func (c Config) hasDeltaNet() bool {
	return slices.ContainsFunc(c.architecture().layers, func(kind layerKind) bool { return kind.deltaNet })
}

// layoutFor leaves out what a layer does not read, so that its program does not depend on those shapes.
func (p *pass) layoutFor(index int) []*device.Buffer {
	kind := p.Config.described.layers[index]
	l := p.layout
	if !kind.deltaNet {
		l = layout[*device.Buffer]{cos: p.tables[kind.rotary].cos, sin: p.tables[kind.rotary].sin, depths: l.depths, ends: l.ends, past: l.past}
	}
	return list(l.slots())
}

// treeHistory is the history of a tree's tokens.
type treeHistory struct {
	kernels.Tree
	past                kernels.Past[*Node]
	parents, promptEnds *Node
	chunks              kernels.Chunks[*Node]
	saved               *activations[*Node]
}

// newBlock reads a layer's weights and the tree's layout from the front of a program's inputs.
func newBlock(settings layerSettings, inputs []*Node) (b *block, tree treeHistory, rest []*Node) {
	b = &block{settings: settings}
	var l layout[*Node]
	rest = fill(inputs, append(b.weights.slots(), l.slots()...)...)
	b.rotation = kernels.Rotation{Cos: l.cos, Sin: l.sin}
	return b, treeHistory{kernels.Tree{Depths: l.depths, Ends: l.ends, Window: settings.window}, l.past, l.parents, l.promptEnds, l.chunks, &b.saved}, rest
}

func (t treeHistory) attend(query, key, value *Node) (attended *Node) {
	if t.past.Keys != nil {
		return kernels.TreeAttentionAfter(t.past, t.Tree, query, key, value)
	}
	attended, t.saved.logSum = kernels.TreeAttention(t.Tree, query, key, value)
	return attended
}

func (t treeHistory) convolve(x, weight *Node) *Node {
	if t.promptEnds != nil {
		t.saved.delta.windows = kernels.Window(t.parents, x, t.promptEnds, weight.Shape().Dim(0))
	}
	return kernels.TreeConvolution(t.parents, x, weight)
}

func (t treeHistory) recur(in kernels.Delta) *Node {
	result := kernels.TreeDelta(t.Tree, t.chunks, in, t.promptEnds)
	t.saved.delta.updates = result.Updates
	t.saved.delta.states = result.States
	return result.Output
}
