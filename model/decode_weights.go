package model

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels"
)

// decodeWeights is the matrices that a step of decoding reads. An adapter's scale is already in them.
type decodeWeights struct {
	layers [][]*device.Buffer // each layer's slots
	output *device.Buffer
}

// weightsForDecoding does once what every step would repeat: it casts trained matrices to the operand type. A GPU's step is
// bound by the number of its kernels, so its layers are joined too: four matmuls in place of up to 21.
// Whole matrices are copied only if there is room. If rounds is set, a CPU's copies may be in int16.
func (m *Model) weightsForDecoding(scope *device.Scope, rounds bool) decodeWeights {
	d := m.device
	prepare := func(matrix *device.Buffer) *device.Buffer {
		if matrix != nil && rounds {
			if rounded := kernels.RoundToInt16(d, matrix); rounded != nil {
				return scope.Keep(rounded)
			}
		}
		return asOperand(d, scope, matrix, 1)
	}
	matrices, head := m.Config.Matrices()
	room := float64(d.FreeMemory()) / 3 / float64(d.Operand().Size())
	fits := matrices <= room
	weights := decodeWeights{output: m.output.Value}
	if matrices+head <= room {
		weights.output = prepare(weights.output)
	}
	for index := range m.layers {
		values := Values(list(m.layers[index].slots()))
		loraScale := m.layerSettings(index).loraScale
		if d.IsGPU() && fits && m.source.Quantize == kernels.Unquantized {
			weights.layers = append(weights.layers, scope.KeepAll(joinLayer(d, values, loraScale)))
			continue
		}
		var l layer[*device.Buffer]
		fill(values, l.slots()...)
		for _, projection := range l.linears() {
			projection.loraA = prepare(projection.loraA)
			projection.loraB = asOperand(d, scope, projection.loraB, loraScale)
			if fits {
				projection.weight = prepare(projection.weight)
			}
		}
		weights.layers = append(weights.layers, list(l.slots()))
	}
	return weights
}

// asOperand is scale times a matrix, in the operand type. A nil or quantized matrix is returned as it is,
// and so is one that needs neither scaling nor narrowing.
func asOperand(d *device.Device, scope *device.Scope, matrix *device.Buffer, scale float64) *device.Buffer {
	if matrix == nil || !matrix.Shape().DType.IsFloat() || matrix.Shape().DType.Size() <= d.Operand().Size() && scale == 1 {
		return matrix
	}
	return scope.Keep(d.Run(device.Name{Program: "as_operand", Settings: scale}, []*device.Buffer{matrix}, func(in []*Node) []*Node {
		return []*Node{kernels.NarrowScaled(in[0], scale)}
	})[0])
}

// joinLayer merges a layer's adapter into its weights. The query's projection then also holds the key's and
// the value's, and the gate's holds the up projection.
func joinLayer(d *device.Device, weights []*device.Buffer, loraScale float64) []*device.Buffer {
	return d.Run(device.Name{Program: "join_layer", Settings: loraScale}, weights, func(in []*Node) []*Node {
		var l layer[*Node]
		fill(in, l.slots()...)
		for _, together := range [][]*linear[*Node]{{&l.query, &l.key, &l.value}, {&l.output}, {&l.gate, &l.up}, {&l.down}, {&l.delta.gate}, {&l.delta.rate}, {&l.delta.decay}} {
			present := slices.DeleteFunc(list(together), func(p linear[*Node]) bool { return p.weight == nil })
			fill(make([]linear[*Node], len(together)), together...)
			if len(present) > 0 {
				*together[0] = join(loraScale, present...)
			}
		}
		return list(l.slots())
	})
}

// join stacks projections of one input, which all have a bias or all lack one.
func join(loraScale float64, projections ...linear[*Node]) (joined linear[*Node]) {
	var weights, biases []*Node
	for _, p := range projections {
		weight := device.Narrow(p.weight)
		if p.loraA != nil {
			update := device.Product("or,ri->oi", MulScalar(p.loraB, loraScale), p.loraA)
			weight = roundWithoutBias(Add(device.Widen(weight), update))
		}
		weights = append(weights, weight)
		if p.bias != nil {
			biases = append(biases, p.bias)
		}
	}
	joined.weight = Concatenate(weights, 0)
	if biases != nil {
		joined.bias = Concatenate(biases, 0)
	}
	return joined
}

// roundWithoutBias is stochastic rounding to the operand type, with a hash of each element's place as its
// random number. Early in training an adapter's update is below half of bf16's spacing, and rounding to the
// nearest value would erase it.
func roundWithoutBias(x *Node) *Node {
	if device.Of(x).Operand() != dtypes.BFloat16 {
		return x
	}
	g := x.Graph()
	word := func(value uint32) *Node { return Const(g, value) }
	hash := IotaFull(g, shapes.Make(dtypes.Uint32, x.Shape().Dimensions...))
	for _, multiplier := range []uint32{0x9e3779b1, 0x85ebca6b} {
		hash = Mul(hash, word(multiplier))
		hash = BitwiseXor(hash, BitwiseShiftRightLogicalScalar(hash, 15))
	}
	dithered := Add(Bitcast(x, dtypes.Uint32), BitwiseShiftRightLogicalScalar(hash, 16))
	return device.Narrow(Bitcast(BitwiseAnd(dithered, word(0xffff0000)), dtypes.Float32)) // a bf16 is a float32's upper half
}
