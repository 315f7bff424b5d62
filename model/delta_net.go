package model

import (
	"math"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels"
)

// A Gated DeltaNet layer has a state of a fixed size where attention has every earlier key and value. It projects
// queries, keys and values in one, convolves them over the last few tokens, runs kernels.Delta, and gates the result.

// deltaNetSizes is a part of the configuration.
type deltaNetSizes struct {
	KeyHeads   int `json:"linear_num_key_heads"`
	ValueHeads int `json:"linear_num_value_heads"`
	KeyWidth   int `json:"linear_key_head_dim"`
	ValueWidth int `json:"linear_value_head_dim"`
	Taps       int `json:"linear_conv_kernel_dim"`
}

func (s deltaNetSizes) keys() int     { return s.KeyHeads * s.KeyWidth }
func (s deltaNetSizes) values() int   { return s.ValueHeads * s.ValueWidth }
func (s deltaNetSizes) channels() int { return 2*s.keys() + s.values() }

// deltaNet is the weights that such a layer has besides its query and output projections.
type deltaNet[T any] struct {
	gate, rate, decay     linear[T]
	convolution           T // [channels, 1, taps]
	decayScale, decayBias T // [heads]; the scale is stored as its log
	norm                  T // of each head's output
}

type deltaActivations[T any] struct {
	projected, convolved T // [t, channels]
	rate, decay          T // as projected, [t, heads]
	updates              T
	windows, states      T // for the cache, at the ends of prompts
}

func (a *deltaActivations[T]) slots() []*T {
	return []*T{&a.projected, &a.convolved, &a.rate, &a.decay, &a.updates, &a.windows, &a.states}
}

// deltaNet gives what the output projection reads, [t, heads·v].
func (b *block) deltaNet(x kernels.Input, past history) kernels.Input {
	w, saved := &b.weights, &b.saved
	outputs, lows := b.project(x, w.query, w.delta.rate, w.delta.decay, w.delta.gate)
	fill(outputs, &saved.delta.projected, &saved.delta.rate, &saved.delta.decay, &saved.outputGate)
	fill(lows, &saved.low.query, &saved.low.rate, &saved.low.decay, &saved.low.deltaGate)
	saved.delta.convolved = past.convolve(saved.delta.projected, b.taps())
	saved.attended = past.recur(b.deltaInputs())
	return kernels.SiLUGate.Input(saved.outputGate, flat(b.outputNorm().Apply(saved.attended, w.delta.norm)))
}

// taps is the convolution's weight as [taps, channels].
func (b *block) taps() *Node { return Transpose(Squeeze(b.weights.delta.convolution, 1), 0, 1) }

func (b *block) outputNorm() kernels.Norm { return kernels.Norm{Epsilon: b.settings.norm.Epsilon} }

// splitChannels gives queries, keys and values, each [t, heads, d].
func (s deltaNetSizes) splitChannels(x *Node) (query, key, value *Node) {
	part := func(start, heads, width int) *Node {
		return Reshape(SliceAxis(x, 1, AxisRange(start, start+heads*width)), -1, heads, width)
	}
	return part(0, s.KeyHeads, s.KeyWidth), part(s.keys(), s.KeyHeads, s.KeyWidth), part(2*s.keys(), s.ValueHeads, s.ValueWidth)
}

// lengthNorm, with these gains, gives a key a length of 1 and a query one of 1/√d.
func (s deltaNetSizes) lengthNorm(like *Node) (norm kernels.Norm, queryGain, keyGain *Node) {
	const epsilon = 1e-6 // of the squared length
	width := float64(s.KeyWidth)
	ones := Ones(like.Graph(), shapes.Make(device.Of(like).Float(), s.KeyWidth))
	return kernels.Norm{Epsilon: epsilon / width}, DivScalar(ones, width), DivScalar(ones, math.Sqrt(width))
}

// deltaInputs has β = σ(rate) and log α = −scale·softplus(decay + bias).
func (b *block) deltaInputs() kernels.Delta {
	sizes, saved := b.settings.deltaNet, &b.saved.delta
	query, key, value := sizes.splitChannels(saved.convolved)
	norm, queryGain, keyGain := sizes.lengthNorm(query)
	decay, scale := b.decayAndScale()
	return kernels.Delta{
		Query: norm.Apply(query, queryGain), Key: norm.Apply(key, keyGain), Value: value,
		LogDecay: Neg(Mul(scale, Softplus(decay))),
		LogRate:  Neg(Softplus(Neg(device.Widen(saved.rate)))),
	}
}

func (b *block) decayAndScale() (decay, scale *Node) {
	w := &b.weights.delta
	return Add(device.Widen(b.saved.delta.decay), InsertAxes(w.decayBias, 0)), Exp(InsertAxes(w.decayScale, 0))
}

// deltaNetBackward takes the gradient of deltaNet's result. It gives that result again, and the projections of the layer's input.
func (b *block) deltaNetBackward(dMixed *Node, tree treeHistory, sums *layer[*Node]) (mixed *Node, inputs []projection) {
	w, saved, sizes := &b.weights, &b.saved, b.settings.deltaNet
	dGate, dNormed, mixed := kernels.SwiGLUBackward(saved.outputGate, flat(b.outputNorm().Apply(saved.attended, w.delta.norm)), dMixed)
	dOutput := normBackward(b.outputNorm(), nil, saved.attended, w.delta.norm, byGain(dNormed, w.delta.norm), &sums.delta.norm)
	in := b.deltaInputs()
	d := kernels.TreeDeltaBackward(tree.Tree, tree.chunks, in, saved.delta.updates, dOutput)

	decay, scale := b.decayAndScale()
	dDecay := Neg(Mul(Mul(d.LogDecay, scale), Sigmoid(decay)))
	dRate := Mul(d.LogRate, Sigmoid(Neg(device.Widen(saved.delta.rate))))
	addColumnSums(&sums.delta.decayBias, dDecay)
	addColumnSums(&sums.delta.decayScale, Mul(d.LogDecay, in.LogDecay))

	query, key, _ := sizes.splitChannels(saved.delta.convolved)
	norm, queryGain, keyGain := sizes.lengthNorm(query)
	dConvolved := Concatenate([]*Node{flat(norm.Backward(nil, query, queryGain, d.Query)), flat(norm.Backward(nil, key, keyGain, d.Key)), flat(d.Value)}, 1)
	dProjected, dTaps := kernels.TreeConvolutionBackward(tree.parents, saved.delta.projected, b.taps(), dConvolved)
	if sums.delta.convolution != nil {
		sums.delta.convolution = Add(sums.delta.convolution, InsertAxes(Transpose(dTaps, 0, 1), 1))
	}
	return mixed, []projection{
		b.projectBackward(w.query, &sums.query, saved.low.query, dProjected),
		b.projectBackward(w.delta.gate, &sums.delta.gate, saved.low.deltaGate, dGate),
		b.projectBackward(w.delta.rate, &sums.delta.rate, saved.low.rate, dRate),
		b.projectBackward(w.delta.decay, &sums.delta.decay, saved.low.decay, dDecay),
	}
}
