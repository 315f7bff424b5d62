package kernels

import (
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// onCPU reports whether x's device runs an operation with a CPU kernel.
func onCPU(x *Node, operation string) bool {
	implementation := device.Of(x).Kernels()[operation]
	return implementation == cpu.AVX512 || implementation == cpu.AVX2
}

// IsBatchInvariant reports whether a token's activations have the same bits whatever else its tree holds, and
// a sample's whatever the other rows of its batch hold.
func IsBatchInvariant(d *device.Device) bool {
	for _, operation := range []string{matmulName, treeAttentionName, decodeAttentionName, rowwiseName} {
		if implementation := d.Kernels()[operation]; implementation != cpu.AVX512 && implementation != cpu.AVX2 {
			return false
		}
	}
	return true
}

// Team registers a caller that runs programs at the same time as others. Until it calls leave,
// the CPU kernels divide their threads among all such callers.
func Team() (leave func()) {
	cpu.AddTeams(1)
	return func() { cpu.AddTeams(-1) }
}

// hasEvenRows reports whether x's rows are whole 32-bit words in bf16, as the CPU kernels read them.
func hasEvenRows(x *Node) bool { return x.Shape().Dim(-1)%2 == 0 }

// arithmeticOf is how a device's kernels multiply.
func arithmeticOf(d *device.Device) cpu.Arithmetic {
	switch d.ChosenPrecision() {
	case device.BF16:
		return cpu.BF16
	case device.Int16:
		return cpu.Int16
	default:
		return cpu.F32
	}
}

func cpuCall(x *Node, operation string, kernel cpu.Kernel, results []shapes.Shape, settings ...float64) device.CustomCall {
	d := device.Of(x)
	return device.CustomCall{Target: cpu.Target, Results: results,
		Attributes: cpu.Attributes(d.Kernels()[operation], arithmeticOf(d), kernel, settings...)}
}

// oneIf makes a kernel's setting of a condition.
func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func floats(dimensions ...int) shapes.Shape { return shapes.Make(dtypes.Float32, dimensions...) }

func operandLike(x *Node) shapes.Shape {
	return shapes.Make(device.Of(x).Operand(), x.Shape().Dimensions...)
}

// floatPerRow is the shape of one float for each of x's rows.
func floatPerRow(x *Node) shapes.Shape {
	return floats(append(slices.Clone(x.Shape().Dimensions[:x.Rank()-1]), 1)...)
}

func narrowUnlessQuantized(matrix *Node) *Node {
	if isQuantized(matrix) {
		return matrix
	}
	return Narrow(matrix)
}

// asWeights casts a matrix to the operand type, unless it is quantized, rounded to int16 or in bf16. The kernels read those as they are.
func asWeights(matrix *Node) *Node {
	if matrix.DType() == dtypes.BFloat16 || matrix.DType() == dtypes.Uint32 {
		return matrix
	}
	return narrowUnlessQuantized(matrix)
}

// matmulForm finds the operand layout, such as cpu.MKxNK, of the terms' equations. They fit one kernel call
// only if all have the same layout.
func matmulForm(terms []Term) (form int, fits bool) {
	for i, term := range terms {
		operands, result, _ := strings.Cut(term.equation, "->")
		if len(operands) != len("mk,nk") || len(result) != 2 {
			return 0, false
		}
		summed := strings.Trim(operands[:2], result)
		axes := strings.NewReplacer(result[:1], "m", result[1:], "n", summed, "k").Replace(operands)
		var own int
		switch axes {
		case "mk,nk":
			own = cpu.MKxNK
		case "mk,kn":
			own = cpu.MKxKN
		case "km,kn":
			own = cpu.KMxKN
		default:
			return 0, false
		}
		if i > 0 && own != form {
			return 0, false
		}
		if needsPadding(term, own) && isQuantized(term.rhs) { // quantized weights cannot be padded
			return 0, false
		}
		form = own
	}
	return form, true
}

// needsPadding reports whether the summed axis has an odd length that the kernel cannot read; see hasEvenRows.
func needsPadding(term Term, form int) bool {
	return form != cpu.KMxKN && !isQuantized(term.lhs) && !hasEvenRows(term.lhs)
}

// padToEven zero-pads both operands' summed axis if its length is odd, as an adapter's rank may be.
func padToEven(term Term, form int) Term {
	if !needsPadding(term, form) {
		return term
	}
	withZeros := func(x *Node, axis int) *Node {
		padded := operandLike(x)
		padded.Dimensions[axis]++
		return cpuCall(x, matmulName, cpu.Pad, []shapes.Shape{padded}).Apply(Narrow(x))[0]
	}
	summedAxis := 0
	if form == cpu.MKxNK {
		summedAxis = 1
	}
	return Term{term.equation, withZeros(term.lhs, 1), withZeros(term.rhs, summedAxis)}
}

func cpuSum(base *Node, terms []Term, form int, dtype dtypes.DType) *Node {
	var operands []*Node
	for _, term := range terms {
		term = padToEven(term, form)
		operands = append(operands, narrowUnlessQuantized(term.lhs), asWeights(term.rhs))
	}
	settings := []float64{float64(form)}
	if slices.ContainsFunc(operands, isQuantized) {
		settings = slices.Concat(settings, nf4Levels, []float64{oneIf(cpu.UsesVNNI)})
	}
	m, n := operands[0].Shape().Dim(0), operands[1].Shape().Dim(1)
	if isQuantized(operands[1]) {
		n *= Block
	}
	switch form {
	case cpu.MKxNK:
		n = operands[1].Shape().Dim(0)
	case cpu.KMxKN:
		m = operands[0].Shape().Dim(1)
	}
	call := cpuCall(operands[0], matmulName, cpu.Product, []shapes.Shape{shapes.Make(dtype, m, n)}, settings...)
	if base != nil {
		operands = append(operands, BroadcastToDims(base, m, n))
		// Only a weight's gradient is worth overwriting. XLA would first copy a base that is read again.
		call.InPlace = form == cpu.KMxKN && dtype == base.DType()
	}
	return call.Apply(operands...)[0]
}

func (t Tree) operands(query, key, value *Node) []*Node {
	return []*Node{Narrow(query), Narrow(key), Narrow(value), t.Depths, t.Ends}
}

func cpuTreeAttention(tree Tree, query, key, value *Node, past ...*Node) (attended, logSum *Node) {
	results := cpuCall(query, treeAttentionName, cpu.TreeAttention, []shapes.Shape{operandLike(query), floatPerRow(query)},
		float64(tree.Window)).Apply(append(tree.operands(query, key, value), past...)...)
	return results[0], results[1]
}

func cpuTreeAttentionBackward(tree Tree, query, key, value, attended, logSum, dAttended *Node) (dQuery, dKey, dValue *Node) {
	size := query.Shape().Dimensions
	tokens, keyHeads, group, headDim := size[0], size[1], size[2], size[3]
	parts := group + group%2 // a task for each query head, and an even number of them
	panels := (headDim + cpu.WidestPanel - 1) / cpu.WidestPanel
	wanted := []shapes.Shape{operandLike(query), operandLike(key), operandLike(value), floats(2, keyHeads, parts, tokens, panels*cpu.WidestPanel)}
	results := cpuCall(query, treeAttentionName, cpu.TreeAttentionBackward, wanted, float64(tree.Window)).
		Apply(append(tree.operands(query, key, value), logSum, Narrow(attended), Narrow(dAttended))...)
	return results[0], results[1], results[2]
}

// cpuLogProbs cuts the vocabulary into parts, for more tasks.
func cpuLogProbs(hidden, embedding, targets *Node, withGradients bool) Scored {
	const mostParts, fewestIDs = 8, 4096
	tokens, hiddenSize := hidden.Shape().Dim(0), hidden.Shape().Dim(1)
	parts := min(mostParts, 1+embedding.Shape().Dim(0)/fewestIDs)
	wanted := []shapes.Shape{floats(tokens), floats(tokens), floats(parts, tokens)}
	if withGradients {
		wanted = append(wanted, floats(tokens, hiddenSize), floats(parts, tokens, hiddenSize))
	}
	results := cpuCall(hidden, logProbsName, cpu.LogProbs, wanted).Apply(Narrow(hidden), asWeights(embedding), targets)
	scored := Scored{LogProbs: results[0], LogSum: results[1]}
	if withGradients {
		scored.Slopes = results[3]
	}
	return scored
}

func (s Seating) operands(query *Node, prompts, own Cache) []*Node {
	return []*Node{Narrow(query), s.Seats, prompts.Keys, prompts.Values, s.PromptAges, own.Keys, own.Values, s.OwnAges}
}

func cpuDecodeAttention(seating Seating, query *Node, prompts, own Cache) *Node {
	return cpuCall(query, decodeAttentionName, cpu.DecodeAttention, []shapes.Shape{operandLike(query), floats(query.Shape().Dimensions...), floatPerRow(query)},
		float64(seating.Window), float64(seating.Rows.Shape().Dim(1))).Apply(seating.operands(query, prompts, own)...)[0]
}

func cpuSample(s Sampling, logits, uniform *Node) (ids, entropy *Node) {
	outputs := []shapes.Shape{shapes.Make(dtypes.Int32, uniform.Shape().Dimensions...), floatPerRow(logits)}
	results := cpuCall(logits, sampleName, cpu.Sample, outputs, s.Temperature, float64(s.TopK), s.TopP).Apply(logits, uniform)
	return results[0], results[1]
}

// cpuRowwise calls a kernel of rowwise.h. Nil operands are left out.
func cpuRowwise(kernel cpu.Kernel, result shapes.Shape, settings []float64, operands ...*Node) *Node {
	operands = slices.DeleteFunc(operands, func(x *Node) bool { return x == nil })
	return cpuCall(operands[0], rowwiseName, kernel, []shapes.Shape{result}, settings...).Apply(operands...)[0]
}

func cpuInPlace(kernel cpu.Kernel, values, places, target *Node) *Node {
	call := cpuCall(target, rowwiseName, kernel, []shapes.Shape{target.Shape()})
	call.InPlace = true
	return call.Apply(values, places, target)[0]
}

func cpuGateBackward(f Gate, gate, up, dy *Node) (dGate, dUp, y *Node) {
	results := cpuCall(gate, rowwiseName, cpu.GateBackward, slices.Repeat([]shapes.Shape{operandLike(gate)}, 3), f.cpuSettings()...).Apply(gate, up, dy)
	return results[0], results[1], results[2]
}

func (in Delta) operands(more ...*Node) []*Node {
	return append([]*Node{in.Query, in.Key, in.Value, in.LogDecay, in.LogRate}, more...)
}

func cpuTreeDelta(tree Tree, in Delta, stateNodes *Node) DeltaResult {
	size := in.Value.Shape().Dimensions
	wanted := []shapes.Shape{operandLike(in.Value), floats(size...)}
	operands := in.operands(tree.Depths, tree.Ends)
	if stateNodes != nil {
		wanted = append(wanted, floats(stateNodes.Shape().Size(), size[1], in.Key.Shape().Dim(2), size[2]))
		operands = append(operands, stateNodes)
	}
	results := cpuCall(in.Key, deltaNetName, cpu.TreeDelta, wanted).Apply(operands...)
	result := DeltaResult{Output: results[0], Updates: results[1]}
	if stateNodes != nil {
		result.States = results[2]
	}
	return result
}

func cpuTreeDeltaBackward(tree Tree, in Delta, updates, dOutput *Node) Delta {
	size := in.Value.Shape().Dimensions
	keys := floats(size[0], size[1], in.Key.Shape().Dim(2))
	wanted := []shapes.Shape{keys, keys, floats(size...), in.LogDecay.Shape(), in.LogRate.Shape()}
	d := cpuCall(in.Key, deltaNetName, cpu.TreeDeltaBackward, wanted).Apply(in.operands(tree.Depths, tree.Ends, updates, dOutput)...)
	return Delta{d[0], d[1], d[2], d[3], d[4]}
}

func cpuDeltaStep(in Delta, states *Node) (output, nextStates *Node) {
	call := cpuCall(states, deltaNetName, cpu.DeltaStep, []shapes.Shape{operandLike(in.Value), states.Shape()})
	call.InPlace = true
	results := call.Apply(in.operands(states)...)
	return results[0], results[1]
}
