package kernels

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// Linear is a linear layer: x·Weightᵀ + Bias + LoRAScale·x·LoRAAᵀ·LoRABᵀ. Only Weight is needed.
type Linear struct {
	Weight    *Node // [out, in]; it may be quantized
	Bias      *Node // [out]
	LoRAA     *Node // [rank, in]
	LoRAB     *Node // [out, rank]
	LoRAScale float64

	QuantizesInput bool // gives up some precision for speed, if Weight is in int8; see [QuantizeFor]
}

// Projected is a linear layer's result.
type Projected struct {
	Output *Node // [t, out]
	Low    *Node // x·LoRAAᵀ, [t, rank], which the backward pass needs; nil without an adapter
}

// Input is the x [t, in] of linear layers, not yet computed. The CPU's kernel computes it a few
// rows at a time, as it needs them, so that it is never written to memory.
type Input struct {
	value func() *Node

	prologue int // such as cpu.Normed, of these operands with these settings
	operands []*Node
	settings []float64
}

// Value computes the whole of it, in the matmul operand type.
func (x Input) Value() *Node { return x.value() }

// AsInput is x itself.
func AsInput(x *Node) Input {
	x = Narrow(x)
	return Input{value: func() *Node { return x }, prologue: cpu.AsGiven, operands: []*Node{x}, settings: make([]float64, 3)}
}

// Input is Apply's result.
func (n Norm) Input(x, gain *Node) Input {
	return Input{value: func() *Node { return n.Apply(x, gain) }, prologue: cpu.Normed, operands: []*Node{x, gain}, settings: []float64{n.Epsilon, n.Offset, 0}}
}

// Input is Apply's result.
func (f Gate) Input(gate, up *Node) Input {
	return Input{value: func() *Node { return f.Apply(gate, up) }, prologue: cpu.Gated, operands: []*Node{gate, up}, settings: f.cpuSettings()}
}

// Project applies each layer to x. The results are in the matmul operand type.
func Project(x Input, layers ...Linear) (results []Projected) {
	if fitsOneKernel(x, layers) {
		return cpuProject(nil, x, layers)
	}
	value := x.Value()
	for _, l := range layers {
		terms, low := l.terms(value)
		results = append(results, Projected{NarrowSum(l.biasRow(), terms...), low})
	}
	return results
}

// AddProjection applies a layer to x, and adds the result to base [t, out], in f32.
func AddProjection(base *Node, x Input, l Linear) Projected {
	if layers := []Linear{l}; fitsOneKernel(x, layers) {
		return cpuProject(base, x, layers)[0]
	}
	terms, low := l.terms(x.Value())
	if l.Bias != nil {
		base = Add(base, l.biasRow())
	}
	return Projected{Sum(base, terms...), low}
}

func (l Linear) terms(x *Node) (terms []Term, low *Node) {
	terms = []Term{Product("ti,oi->to", x, l.Weight)}
	if l.multipliesIntegers() {
		terms[0].lhs = QuantizeFor(x, l.Weight)
	}
	if l.LoRAA == nil {
		return terms, nil
	}
	low = NarrowSum(nil, Product("ti,ri->tr", x, l.LoRAA))
	return append(terms, Product("tr,or->to", low, NarrowScaled(l.LoRAB, l.LoRAScale))), low
}

func (l Linear) multipliesIntegers() bool { return l.QuantizesInput && isInt8(l.Weight) }

func (l Linear) biasRow() *Node {
	if l.Bias == nil {
		return nil
	}
	return InsertAxes(l.Bias, 0)
}

// fitsOneKernel is false where the matmul kernel has a way of its own: for a few tokens, in integers, and for odd sizes.
func fitsOneKernel(x Input, layers []Linear) bool {
	first := x.operands[0]
	unfit := func(l Linear) bool { return l.multipliesIntegers() || l.LoRAB != nil && !hasEvenRows(l.LoRAB) }
	return onCPU(first, matmulName) && hasEvenRows(first) && first.Shape().Dim(0) > cpu.FewTokens && !slices.ContainsFunc(layers, unfit)
}

func cpuProject(base *Node, x Input, layers []Linear) (results []Projected) {
	first := x.operands[0]
	tokens := first.Shape().Dim(0)
	operandType := device.Of(first).Operand()
	operands := slices.Clone(x.operands)
	settings := slices.Concat(nf4Levels, []float64{float64(x.prologue)}, x.settings)
	var wanted []shapes.Shape
	for _, l := range layers {
		operands = append(operands, asWeights(l.Weight))
		wanted = append(wanted, shapes.Make(operandType, tokens, l.Weight.Shape().Dim(0)))
		if l.LoRAA != nil {
			operands = append(operands, asWeights(l.LoRAA), NarrowScaled(l.LoRAB, l.LoRAScale))
			wanted = append(wanted, shapes.Make(operandType, tokens, l.LoRAA.Shape().Dim(0)))
		}
		if l.Bias != nil {
			operands = append(operands, device.Widen(l.Bias))
		}
		settings = append(settings, oneIf(l.LoRAA != nil), oneIf(l.Bias != nil))
	}
	if base != nil {
		operands = append(operands, base)
		wanted[0] = base.Shape()
	}

	outputs := cpuCall(first, matmulName, cpu.Project, wanted, settings...).Apply(operands...)
	for _, l := range layers {
		result := Projected{Output: outputs[0]}
		outputs = outputs[1:]
		if l.LoRAA != nil {
			result.Low = outputs[0]
			outputs = outputs[1:]
		}
		results = append(results, result)
	}
	return results
}
