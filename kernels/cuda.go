package kernels

import (
	"math"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cuda"
)

const onGPU = "cuda"

// onCUDA reports whether x's device runs an operation with a CUDA kernel.
func onCUDA(x *Node, operation string) bool { return device.Of(x).Kernels()[operation] == onGPU }

// attendsOnCUDA also asks that the kernel was built for the query's head dimension.
func attendsOnCUDA(query *Node, operation string) bool {
	return onCUDA(query, operation) && cuda.HasWidth(query.Shape().Dim(-1))
}

// launch is a variable so that tests can send kernels to the emulator.
var launch = func(l cuda.Launch, results []shapes.Shape, operands ...*Node) []*Node {
	return device.CustomCall{Target: cuda.Target, Attributes: l.Attributes(), Results: results}.Apply(operands...)
}

// settings makes a kernel's first parameter, a struct of 32-bit fields. XLA passes only arrays.
func settings(x *Node, fields ...int) *Node {
	var words []int32
	for _, field := range fields {
		words = append(words, int32(field))
	}
	return Const(x.Graph(), words)
}

func floatField(x float64) int { return int(math.Float32bits(float32(x))) }

func tiles(rows int) int { return (rows + cuda.Tile - 1) / cuda.Tile }

func (t Tree) launch(kernel string, results []shapes.Shape, query, key, value *Node, more ...*Node) []*Node {
	size := query.Shape().Dimensions
	if t.Window >= size[0] {
		t.Window = 0 // it hides nothing, and without one most tiles need no mask
	}
	return launch(cuda.Launch{Kernel: kernel, Width: size[3], Grid: [3]int{tiles(size[0]), size[1] * size[2], 1}}, results,
		slices.Concat([]*Node{settings(query, size[0], size[1], size[2], t.Window)}, t.operands(query, key, value), more)...)
}

func cudaTreeAttention(tree Tree, query, key, value *Node) (attended, logSum *Node) {
	results := tree.launch("tree_attention", []shapes.Shape{operandLike(query), floatPerRow(query)}, query, key, value)
	return results[0], results[1]
}

func cudaTreeAttentionBackward(tree Tree, query, key, value, logSum, expected, dAttended *Node) (dQuery, dKey, dValue *Node) {
	given := []*Node{logSum, expected, Narrow(dAttended)}
	shares := operandLike(query) // each query head's part of a key's or a value's gradient
	dQuery = tree.launch("tree_attention_queries", []shapes.Shape{operandLike(query)}, query, key, value, given...)[0]
	results := tree.launch("tree_attention_keys", []shapes.Shape{shares, shares}, query, key, value, given...)
	return dQuery, Narrow(ReduceSum(device.Widen(results[0]), 2)), Narrow(ReduceSum(device.Widen(results[1]), 2))
}

func cudaDecodeAttention(seating Seating, query *Node, prompts, own Cache) *Node {
	const queriesPerBlock = 8
	size := query.Shape().Dimensions
	grid := [3]int{size[0], size[1], (size[2] + queriesPerBlock - 1) / queriesPerBlock}
	fields := settings(query, size[2], seating.Rows.Shape().Dim(1), prompts.Keys.Shape().Dim(2), own.Keys.Shape().Dim(2), seating.Window)
	return launch(cuda.Launch{Kernel: "decode_attention", Width: size[3], Grid: grid}, []shapes.Shape{operandLike(query)},
		fields, Narrow(query), seating.Seats, prompts.Keys, prompts.Values, seating.PromptAges, own.Keys, own.Values, seating.OwnAges)[0]
}

func launchByRow(kernel string, results []shapes.Shape, fields, logits *Node, more ...*Node) []*Node {
	return launch(cuda.Launch{Kernel: kernel, Grid: [3]int{logits.Shape().Dim(0), 1, 1}}, results, append([]*Node{fields, logits}, more...)...)
}

func cudaLogProbs(logits, targets *Node) (logProbs, logSum *Node) {
	each := floats(logits.Shape().Dim(0))
	results := launchByRow("log_probs", []shapes.Shape{each, each}, settings(logits, logits.Shape().Dim(1)), logits, targets)
	return results[0], results[1]
}

func cudaLogitGradients(logits, targets, logSum, dLogProbs *Node) *Node {
	return launchByRow("logit_gradients", []shapes.Shape{operandLike(logits)}, settings(logits, logits.Shape().Dim(1)), logits, targets, logSum, dLogProbs)[0]
}

func cudaSample(s Sampling, logits, uniform *Node) (ids, entropy *Node) {
	fields := settings(logits, logits.Shape().Dim(1), min(s.TopK, math.MaxInt32), floatField(s.Temperature), floatField(s.TopP))
	results := launchByRow("sample", []shapes.Shape{shapes.Make(dtypes.Int32, logits.Shape().Dim(0)), floatPerRow(logits)}, fields, logits, uniform)
	return results[0], results[1]
}
