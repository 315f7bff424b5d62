package model

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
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
	headWidth   int
	window      int
	normEpsilon float64
	loraScale   float64
}

func (m *Model) layerSettings(index int) layerSettings {
	settings := layerSettings{m.Config.HeadWidth, m.Config.window(index), m.Config.NormEpsilon, 0}
	if m.adapter != nil {
		settings.loraScale = m.adapter.Scale()
	}
	return settings
}

// activations is what a layer's forward pass leaves for its backward pass.
type activations[T any] struct {
	input             T // [t, width]
	rawQuery, rawKey  T // before Qwen3's norms, [t, heads, d]
	query, key, value T // as attention saw them
	attended, logSum  T
	residual          T // after attention, [t, width]
	gate, up          T // [t, MLP width]

	// x·loraAᵀ, for the projections that read the same x side by side.
	lowQueryKeyValue, lowOutput, lowGateUp, lowDown T
}

func (a *activations[T]) slots() []*T {
	return []*T{&a.input, &a.rawQuery, &a.rawKey, &a.query, &a.key, &a.value, &a.attended, &a.logSum, &a.residual,
		&a.gate, &a.up, &a.lowQueryKeyValue, &a.lowOutput, &a.lowGateUp, &a.lowDown}
}

// block builds one layer's graph.
type block struct {
	layerSettings
	weights  layer[*Node]
	rotation rotation
	saved    activations[*Node]
}

// attention mixes values [t, h, d] for queries [t, h, g, d]. Training and decoding differ only here.
type attention func(query, key, value *Node) *Node

func (b *block) overTree(tree kernels.Tree) attention {
	tree.Window = b.window
	return func(query, key, value *Node) (attended *Node) {
		attended, b.saved.logSum = kernels.TreeAttention(tree, query, key, value)
		return attended
	}
}

// forward maps hidden states [t, width] to the next layer's.
func (b *block) forward(hiddenState *Node, attend attention) *Node {
	w, saved, tokens := &b.weights, &b.saved, hiddenState.Shape().Dim(0)

	projected := b.project(rmsNorm(hiddenState, w.attentionNorm, b.normEpsilon), &saved.lowQueryKeyValue, w.query, w.key, w.value)
	query, key, value := b.byHead(projected[0]), b.byHead(projected[1]), b.byHead(projected[2])
	if w.queryNorm != nil {
		saved.rawQuery, saved.rawKey = device.Narrow(query), device.Narrow(key)
		query, key = rmsNorm(query, w.queryNorm, b.normEpsilon), rmsNorm(key, w.keyNorm, b.normEpsilon)
	}
	saved.query = device.Narrow(Reshape(b.rotation.apply(query), tokens, key.Shape().Dim(1), -1, b.headWidth))
	saved.key, saved.value = device.Narrow(b.rotation.apply(key)), device.Narrow(value)
	saved.attended = device.Narrow(attend(saved.query, saved.key, saved.value))
	saved.residual = Add(hiddenState, b.project(flat(saved.attended), &saved.lowOutput, w.output)[0])

	projected = b.project(rmsNorm(saved.residual, w.mlpNorm, b.normEpsilon), &saved.lowGateUp, w.gate, w.up)
	saved.gate, saved.up = device.Narrow(projected[0]), device.Narrow(projected[1])
	return Add(saved.residual, b.project(swiGLU(projected[0], projected[1]), &saved.lowDown, w.down)[0])
}

// project applies several linear layers to one x [t, in]. Their loraA matrices are too narrow to
// keep the hardware busy alone, so they share one product, whose result goes to low.
func (b *block) project(x *Node, low **Node, linears ...linear[*Node]) (outputs []*Node) {
	if loraA := stackLoraA(linears); loraA != nil {
		*low = device.Narrow(MulScalar(kernels.Product("ti,ri->tr", x, loraA), b.loraScale))
	}
	offset := 0
	for _, l := range linears {
		terms := []kernels.Term{{Equation: "ti,oi->to", LHS: x, RHS: l.weight}}
		if l.loraB != nil {
			terms = append(terms, kernels.Term{Equation: "tr,or->to", LHS: cutRank(*low, 1, &offset, l), RHS: l.loraB})
		}
		y := kernels.AddProducts(nil, terms...)
		if l.bias != nil {
			y = Add(y, InsertAxes(l.bias, 0))
		}
		outputs = append(outputs, y)
	}
	return outputs
}

// stackLoraA gives [sum of ranks, in], or nil when no layer has an adapter.
func stackLoraA(linears []linear[*Node]) *Node {
	var matrices []*Node
	for _, l := range linears {
		if l.loraA != nil {
			matrices = append(matrices, l.loraA)
		}
	}
	if matrices == nil {
		return nil
	}
	return Concatenate(matrices, 0)
}

// cutRank takes l's share of a stacked axis, and moves offset past it.
func cutRank(stacked *Node, axis int, offset *int, l linear[*Node]) *Node {
	start := *offset
	*offset += l.loraA.Shape().Dim(0)
	return SliceAxis(stacked, axis, AxisRange(start, *offset))
}

func (b *block) byHead(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1, b.headWidth) }

func flat(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1) }

func rmsNorm(x, gain *Node, epsilon float64) *Node {
	return Mul(Mul(x, inverseRMS(x, epsilon)), ExpandLeftToRank(gain, x.Rank()))
}

func inverseRMS(x *Node, epsilon float64) *Node {
	return Reciprocal(Sqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), epsilon)))
}

func swiGLU(gate, up *Node) *Node { return Mul(Mul(gate, Sigmoid(gate)), up) }
