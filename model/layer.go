package model

import (
	"math"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/internal/lists"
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

// activations is what a layer's forward pass leaves for its backward pass. Input, residual, gate and up are in the device's SavedType.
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

// forCache is the part that decoding needs of a prompt.
func (a *activations[T]) forCache() activations[T] {
	return activations[T]{key: a.key, value: a.value, delta: deltaActivations[T]{windows: a.delta.windows, states: a.delta.states}}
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
	mixed := mix(b.normalized(hiddenState, w.attentionNorm), past)
	residual := b.addOutput(hiddenState, mixed, w.output, w.attentionOutputNorm, &saved.low.output, &saved.attentionOutput)
	saved.input = kernels.NarrowToSave(hiddenState)
	saved.residual = kernels.NarrowToSave(residual)

	gate, up := b.projectGateAndUp(b.normalized(residual, w.mlpNorm))
	saved.gate = kernels.NarrowToSave(gate)
	saved.up = kernels.NarrowToSave(up)
	activated := b.settings.activation.Input(gate, up)
	return b.addOutput(residual, activated, w.down, w.mlpOutputNorm, &saved.low.down, &saved.mlpOutput)
}

// attention gives what the output projection reads, [t, heads·d].
func (b *block) attention(x kernels.Input, past history) kernels.Input {
	w, saved := &b.weights, &b.saved
	query, key, value := b.projectHeads(x)
	tokens := query.Shape().Dim(0)
	saved.value = value
	if b.settings.gatedAttention {
		halves := Split(Reshape(query, tokens, -1, 2*b.settings.headDim), 2, 2)
		query, saved.outputGate = halves[0], flat(halves[1])
	}
	if w.queryNorm != nil {
		saved.rawQuery, saved.rawKey = query, key
		query = b.byHead(b.settings.norm.Apply(byGain(query, w.queryNorm), w.queryNorm))
		key = b.byHead(b.settings.norm.Apply(byGain(key, w.keyNorm), w.keyNorm))
	}
	saved.query = Reshape(b.rotation.ApplyScaled(query, b.settings.queryScale), tokens, key.Shape().Dim(1), -1, b.settings.headDim)
	saved.key = b.rotation.Apply(key)
	saved.attended = past.attend(saved.query, saved.key, saved.value)
	if b.settings.gatedAttention {
		return kernels.SigmoidGate.Input(saved.outputGate, flat(saved.attended))
	}
	return kernels.AsInput(flat(saved.attended))
}

// normalized is x as it is where the family has no such norm.
func (b *block) normalized(x, gain *Node) kernels.Input {
	if gain == nil {
		return kernels.AsInput(x)
	}
	return b.settings.norm.Input(x, gain)
}

// addOutput adds a sublayer's last projection to the residual stream. If that goes through a norm, it leaves the norm's input in *raw.
func (b *block) addOutput(residual *Node, x kernels.Input, l linear[*Node], gain *Node, low, raw **Node) *Node {
	if gain == nil {
		sum := kernels.AddProjection(residual, x, b.kernelLayer(l))
		*low = sum.Low
		return sum.Output
	}
	outputs, lows := b.project(x, l)
	*raw = outputs[0]
	*low = lows[0]
	return b.settings.norm.AddTo(residual, *raw, gain)
}

// projectHeads gives queries, keys and values, each [t, heads, d]. Their weights may be one, as stored or from joinLayer.
func (b *block) projectHeads(x kernels.Input) (query, key, value *Node) {
	w, low := &b.weights, &b.saved.low
	if w.key.weight != nil {
		outputs, lows := b.project(x, w.query, w.key, w.value)
		fill(lows, &low.query, &low.key, &low.value)
		return b.byHead(outputs[0]), b.byHead(outputs[1]), b.byHead(outputs[2])
	}
	outputs, lows := b.project(x, w.query)
	low.query = lows[0]
	all := b.byHead(outputs[0])
	end := all.Shape().Dim(1)
	firstValue := end - b.settings.keyHeads
	firstKey := firstValue - b.settings.keyHeads
	heads := func(from, to int) *Node { return SliceAxis(all, 1, AxisRange(from, to)) }
	return heads(0, firstKey), heads(firstKey, firstValue), heads(firstValue, end)
}

func (b *block) projectGateAndUp(x kernels.Input) (gate, up *Node) {
	w, low := &b.weights, &b.saved.low
	if w.up.weight != nil {
		outputs, lows := b.project(x, w.gate, w.up)
		fill(lows, &low.gate, &low.up)
		return outputs[0], outputs[1]
	}
	outputs, lows := b.project(x, w.gate)
	low.gate = lows[0]
	halves := Split(outputs[0], 1, 2)
	return halves[0], halves[1]
}

// project applies linear layers to x. It also gives each one's x·loraAᵀ, for the backward pass.
func (b *block) project(x kernels.Input, layers ...linear[*Node]) (outputs, lows []*Node) {
	for _, result := range kernels.Project(x, lists.Map(layers, b.kernelLayer)...) {
		outputs = append(outputs, result.Output)
		lows = append(lows, result.Low)
	}
	return outputs, lows
}

func (b *block) kernelLayer(l linear[*Node]) kernels.Linear {
	return kernels.Linear{Weight: l.weight, Bias: l.bias, LoRAA: l.loraA, LoRAB: l.loraB, LoRAScale: b.settings.loraScale, QuantizesInput: b.decodes}
}

func (b *block) byHead(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1, b.settings.headDim) }

// byGain groups a token's values as a norm's gain spans them: by head, or all together.
func byGain(x, gain *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1, gain.Shape().Size()) }

func flat(x *Node) *Node { return Reshape(x, x.Shape().Dim(0), -1) }
