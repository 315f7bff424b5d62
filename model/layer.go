package model

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/kernels"
)

// layer is one transformer block's arrays: parameters outside a program, and nodes inside one.
// Those that a family lacks are nil.
type layer[T any] struct {
	attentionNorm, mlpNorm    T
	queryNorm, keyNorm        T // Qwen3 only
	query, key, value, output linear[T]
	gate, up, down            linear[T]
}

// linear computes x·weightᵀ + bias + scale·x·loraAᵀ·loraBᵀ.
type linear[T any] struct {
	weight T // [out, in]
	bias   T // [out]
	loraA  T // [rank, in]
	loraB  T // [out, rank]
}

func (l *layer[T]) linears() []*linear[T] {
	return []*linear[T]{&l.query, &l.key, &l.value, &l.output, &l.gate, &l.up, &l.down}
}

func (l *layer[T]) slots() []*T {
	slots := []*T{&l.attentionNorm, &l.mlpNorm, &l.queryNorm, &l.keyNorm}
	for _, projection := range l.linears() {
		slots = append(slots, &projection.weight, &projection.bias, &projection.loraA, &projection.loraB)
	}
	return slots
}

// layerSettings is all that a layer's graph depends on besides shapes.
type layerSettings struct {
	headDim     int
	keyHeads    int
	window      int
	normEpsilon float64
	loraScale   float64
}

func (m *Model) layerSettings(index int) layerSettings {
	settings := layerSettings{m.Config.HeadWidth, m.Config.KeyValueHeads, m.Config.window(index), m.Config.NormEpsilon, 0}
	if m.adapter != nil {
		settings.loraScale = m.adapter.Scale()
	}
	return settings
}

// activations is what a layer's forward pass leaves for its backward pass.
type activations[T any] struct {
	input             T // [t, hidden size]
	rawQuery, rawKey  T // before Qwen3's norms, [t, heads, d]
	query, key, value T // as attention saw them
	attended, logSum  T
	residual          T // after attention, [t, hidden size]
	gate, up          T // [t, intermediate size]

	low struct{ query, key, value, output, gate, up, down T } // LoRA's low-rank activations x·loraAᵀ, [t, rank]
}

func (a *activations[T]) slots() []*T {
	return []*T{&a.input, &a.rawQuery, &a.rawKey, &a.query, &a.key, &a.value, &a.attended, &a.logSum, &a.residual, &a.gate, &a.up,
		&a.low.query, &a.low.key, &a.low.value, &a.low.output, &a.low.gate, &a.low.up, &a.low.down}
}

// block builds one layer's graph.
type block struct {
	settings layerSettings
	weights  layer[*Node]
	rotation kernels.Rotation
	saved    activations[*Node]
}

// attention mixes values [t, h, d] for queries [t, h, g, d]. Training and decoding differ only here.
type attention func(query, key, value *Node) *Node

func (b *block) overTree(tree kernels.Tree) attention {
	tree.Window = b.settings.window
	return func(query, key, value *Node) (attended *Node) {
		attended, b.saved.logSum = kernels.TreeAttention(tree, query, key, value)
		return attended
	}
}

// forward maps hidden states [t, hidden size] to the next layer's. The residual stream is in f32,
// and every other activation is in the matmul operand type.
func (b *block) forward(hiddenState *Node, attend attention) *Node {
	w, saved := &b.weights, &b.saved
	tokens := hiddenState.Shape().Dim(0)
	epsilon := b.settings.normEpsilon

	normed := kernels.RMSNorm(hiddenState, w.attentionNorm, epsilon)
	query, key, value := b.projectHeads(normed)
	saved.value = value
	if w.queryNorm != nil {
		saved.rawQuery, saved.rawKey = query, key
		query = kernels.RMSNorm(query, w.queryNorm, epsilon)
		key = kernels.RMSNorm(key, w.keyNorm, epsilon)
	}
	saved.query = Reshape(b.rotation.Apply(query), tokens, key.Shape().Dim(1), -1, b.settings.headDim)
	saved.key = b.rotation.Apply(key)
	saved.attended = attend(saved.query, saved.key, saved.value)
	saved.residual = b.project(hiddenState, flat(saved.attended), w.output, &saved.low.output)

	normed = kernels.RMSNorm(saved.residual, w.mlpNorm, epsilon)
	saved.gate, saved.up = b.projectGateAndUp(normed)
	return b.project(saved.residual, kernels.SwiGLU(saved.gate, saved.up), w.down, &saved.low.down)
}

// projectHeads gives queries, keys and values, each [t, heads, d]. Their weights may be joined; see joinLayer.
func (b *block) projectHeads(x *Node) (query, key, value *Node) {
	w, low := &b.weights, &b.saved.low
	query = b.byHead(b.project(nil, x, w.query, &low.query))
	if w.key.weight != nil {
		return query, b.byHead(b.project(nil, x, w.key, &low.key)), b.byHead(b.project(nil, x, w.value, &low.value))
	}
	end := query.Shape().Dim(1)
	firstValue := end - b.settings.keyHeads
	firstKey := firstValue - b.settings.keyHeads
	heads := func(from, to int) *Node { return SliceAxis(query, 1, AxisRange(from, to)) }
	return heads(0, firstKey), heads(firstKey, firstValue), heads(firstValue, end)
}

func (b *block) projectGateAndUp(x *Node) (gate, up *Node) {
	w, low := &b.weights, &b.saved.low
	gate = b.project(nil, x, w.gate, &low.gate)
	if w.up.weight != nil {
		return gate, b.project(nil, x, w.up, &low.up)
	}
	halves := Split(gate, 1, 2)
	return halves[0], halves[1]
}

// project applies a linear layer to x [t, in], and adds the result to residual unless that is nil.
// With LoRA it leaves x·loraAᵀ in *low, for the backward pass.
func (b *block) project(residual, x *Node, l linear[*Node], low **Node) *Node {
	terms := []kernels.Term{kernels.Product("ti,oi->to", x, l.weight)}
	if l.loraA != nil {
		*low = kernels.NarrowSum(nil, kernels.Product("ti,ri->tr", x, l.loraA))
		terms = append(terms, kernels.Product("tr,or->to", *low, kernels.NarrowScaled(l.loraB, b.settings.loraScale)))
	}
	var bias *Node
	if l.bias != nil {
		bias = InsertAxes(l.bias, 0)
	}
	if residual == nil {
		return kernels.NarrowSum(bias, terms...)
	}
	if bias != nil {
		residual = Add(residual, bias)
	}
	return kernels.Sum(residual, terms...)
}

func (b *block) byHead(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1, b.settings.headDim) }

func flat(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1) }
