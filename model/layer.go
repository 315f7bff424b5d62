package model

import (
	"math"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/kernels"
)

// layer is one transformer block's arrays: parameters outside a program, and nodes inside one.
// Those that a family lacks are nil; see modules.
type layer[T any] struct {
	attentionNorm, mlpNorm             T
	attentionOutputNorm, mlpOutputNorm T
	queryNorm, keyNorm                 T
	query, key, value, output          linear[T]
	gate, up, down                     linear[T]
	delta                              deltaNet[T]
}

// linear computes x·weightᵀ + bias + scale·x·loraAᵀ·loraBᵀ.
type linear[T any] struct {
	weight T // [out, in]
	bias   T // [out]
	loraA  T // [rank, in]
	loraB  T // [out, rank]
}

func (l *layer[T]) linears() []*linear[T] {
	return []*linear[T]{&l.query, &l.key, &l.value, &l.output, &l.gate, &l.up, &l.down, &l.delta.gate, &l.delta.rate, &l.delta.decay}
}

// smallWeights are all that are not in a linear layer.
func (l *layer[T]) smallWeights() []*T {
	return []*T{&l.attentionNorm, &l.mlpNorm, &l.queryNorm, &l.keyNorm, &l.attentionOutputNorm, &l.mlpOutputNorm,
		&l.delta.convolution, &l.delta.decayScale, &l.delta.decayBias, &l.delta.norm}
}

func (l *layer[T]) slots() []*T {
	slots := l.smallWeights()
	for _, projection := range l.linears() {
		slots = append(slots, &projection.weight, &projection.bias, &projection.loraA, &projection.loraB)
	}
	return slots
}

// layerSettings is all that a layer's graph depends on besides shapes.
type layerSettings struct {
	norm       kernels.Norm
	activation kernels.Gate
	loraScale  float64

	headDim, keyHeads int
	window            int
	queryScale        float64 // besides the 1/√d of the kernels
	gatedAttention    bool

	deltaNet deltaNetSizes // zero in a layer with attention
}

func (m *Model) layerSettings(index int) layerSettings {
	c, a := &m.Config, m.Config.described
	settings := layerSettings{
		norm: c.norm(), activation: activationGates[c.Activation],
		headDim: c.HeadWidth, keyHeads: c.KeyValueHeads, window: a.layers[index].window, queryScale: 1, gatedAttention: a.gatedAttention,
	}
	if a.attentionScale != 0 {
		settings.queryScale = a.attentionScale * math.Sqrt(float64(c.HeadWidth))
	}
	if a.layers[index].deltaNet {
		settings.deltaNet = a.deltaNet
	}
	if m.adapter != nil {
		settings.loraScale = m.adapter.Scale()
	}
	return settings
}

func (s layerSettings) isDeltaNet() bool { return s.deltaNet != deltaNetSizes{} }

// activations is what a layer's forward pass leaves for its backward pass.
type activations[T any] struct {
	input             T // [t, hidden size]
	rawQuery, rawKey  T // before their norms, [t, heads, d]
	query, key, value T // as attention saw them
	attended, logSum  T
	outputGate        T // for attended
	residual          T // after attention, [t, hidden size]
	gate, up          T // [t, intermediate size]

	attentionOutput, mlpOutput T // before their norms, [t, hidden size]

	delta deltaActivations[T]

	low struct{ query, key, value, output, gate, up, down, deltaGate, rate, decay T } // LoRA's low-rank activations x·loraAᵀ, [t, rank]
}

func (a *activations[T]) slots() []*T {
	return append(a.delta.slots(), &a.input, &a.rawQuery, &a.rawKey, &a.query, &a.key, &a.value, &a.attended, &a.logSum, &a.outputGate,
		&a.residual, &a.gate, &a.up, &a.attentionOutput, &a.mlpOutput,
		&a.low.query, &a.low.key, &a.low.value, &a.low.output, &a.low.gate, &a.low.up, &a.low.down, &a.low.deltaGate, &a.low.rate, &a.low.decay)
}

// block builds one layer's graph.
type block struct {
	settings layerSettings
	weights  layer[*Node]
	rotation kernels.Rotation
	saved    activations[*Node]
	decodes  bool // a step of sampling, which gives up some precision for speed if its weights are in int8
}

// history is how a token reads those before it: in a tree, or from the cache. Training and decoding differ only here.
type history interface {
	attend(query, key, value *Node) *Node // mixes values [t, h, d] for queries [t, h, g, d]
	convolve(x, weight *Node) *Node
	recur(kernels.Delta) *Node
}

// forward maps hidden states [t, hidden size] to the next layer's. The residual stream is in f32,
// and every other activation is in the matmul operand type.
func (b *block) forward(hiddenState *Node, past history) *Node {
	w, saved := &b.weights, &b.saved
	mix := b.attention
	if b.settings.isDeltaNet() {
		mix = b.deltaNet
	}
	mixed := mix(b.normalize(hiddenState, w.attentionNorm), past)
	saved.residual = b.addOutput(hiddenState, mixed, w.output, w.attentionOutputNorm, &saved.low.output, &saved.attentionOutput)

	saved.gate, saved.up = b.projectGateAndUp(b.normalize(saved.residual, w.mlpNorm))
	activated := b.settings.activation.Apply(saved.gate, saved.up)
	return b.addOutput(saved.residual, activated, w.down, w.mlpOutputNorm, &saved.low.down, &saved.mlpOutput)
}

// attention gives what the output projection reads, [t, heads·d].
func (b *block) attention(x *Node, past history) *Node {
	w, saved := &b.weights, &b.saved
	query, key, value := b.projectHeads(x)
	saved.value = value
	if b.settings.gatedAttention {
		halves := Split(Reshape(query, x.Shape().Dim(0), -1, 2*b.settings.headDim), 2, 2)
		query, saved.outputGate = halves[0], flat(halves[1])
	}
	if w.queryNorm != nil {
		saved.rawQuery, saved.rawKey = query, key
		query = b.byHead(b.normalize(byGain(query, w.queryNorm), w.queryNorm))
		key = b.byHead(b.normalize(byGain(key, w.keyNorm), w.keyNorm))
	}
	saved.query = Reshape(b.rotation.ApplyScaled(query, b.settings.queryScale), x.Shape().Dim(0), key.Shape().Dim(1), -1, b.settings.headDim)
	saved.key = b.rotation.Apply(key)
	saved.attended = past.attend(saved.query, saved.key, saved.value)
	if b.settings.gatedAttention {
		return kernels.SigmoidGate.Apply(saved.outputGate, flat(saved.attended))
	}
	return flat(saved.attended)
}

// normalize only narrows x where the family has no such norm.
func (b *block) normalize(x, gain *Node) *Node {
	if gain == nil {
		return kernels.Narrow(x)
	}
	return b.settings.norm.Apply(x, gain)
}

// addOutput adds a sublayer's last projection to the residual stream. If that goes through a norm, it leaves the norm's input in *raw.
func (b *block) addOutput(residual, x *Node, l linear[*Node], gain *Node, low, raw **Node) *Node {
	if gain == nil {
		return b.project(residual, x, l, low)
	}
	*raw = b.project(nil, x, l, low)
	return b.settings.norm.AddTo(residual, *raw, gain)
}

// projectHeads gives queries, keys and values, each [t, heads, d]. Their weights may be one, as stored or from joinLayer.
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
	input := x
	if b.decodes {
		input = kernels.QuantizeFor(x, l.weight)
	}
	terms := []kernels.Term{kernels.Product("ti,oi->to", input, l.weight)}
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

// byGain groups a token's values as a norm's gain spans them: by head, or all together.
func byGain(x, gain *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1, gain.Shape().Size()) }

func flat(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1) }
