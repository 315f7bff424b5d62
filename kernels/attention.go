// Package kernels has the hot operations of training and sampling: matmuls ([Product] and [Sum]), attention
// over a prefix tree and over a KV cache, log-probabilities, sampling, RMSNorm, RoPE and SwiGLU. Call them
// within a program that a device runs.
//
// Each is defined by a plain GoMLX graph, which is also what runs when the device has no kernel for it.
// cpu.go and cuda.go put a kernel's custom call in the graph's place; [Choose] decides which, and [Try]
// compares the two. A custom call has no gradient, so each backward pass is written out, and tested
// against autodiff.
//
// "Narrow" in a name means the matmul operand type, bf16 or f32; see [device.Narrow].
//
// In equations and shapes: t and q count tokens or queries, k keys, h key-value heads, g the query
// heads that share one of those, d the head dimension, r rows being decoded, and v the vocabulary.
package kernels

import (
	"math"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels/internal/cuda"
)

// masked is the score of a key that a query may not see. It is finite, so that a query which sees
// nothing gives no NaN.
const masked = -1e30

// Tree says which tokens see which. See data.Tree for the order of nodes.
type Tree struct {
	Depths, Ends *Node // [t]
	Window       int   // a token sees this many, itself included; 0 for no limit
}

// span is a block of consecutive queries. Ancestors come first in a tree, so it needs only keys [0, end).
type span struct{ start, end int }

func queryBlocks(tokens int) (blocks []span) {
	const fewestQueries, mostBlocks = 128, 8
	size := max(fewestQueries, (tokens+mostBlocks-1)/mostBlocks)
	for start := 0; start < tokens; start += size {
		blocks = append(blocks, span{start, min(start+size, tokens)})
	}
	return blocks
}

// AttentionScores is how many scores of one head are in memory at once, for a head dimension of headWidth.
// With a fused kernel it counts none.
func AttentionScores(d *device.Device, headWidth, tokens int) (scores float64) {
	if implementation := d.Kernels()[treeAttentionName]; implementation != "" && (implementation != onGPU || cuda.HasWidth(headWidth)) {
		return 0
	}
	for _, block := range queryBlocks(tokens) {
		scores += float64((block.end - block.start) * block.end)
	}
	return scores
}

// queries cuts the block out of x [t, h, g, d], as [h, q·g, d].
func (s span) queries(x *Node) *Node {
	size := x.Shape().Dimensions
	return Reshape(Transpose(Slice(x, AxisRange(s.start, s.end)), 0, 1), size[1], -1, size[3])
}

// tokens is the inverse of queries.
func (s span) tokens(x *Node) *Node {
	size := x.Shape().Dimensions
	return Transpose(Reshape(x, size[0], s.end-s.start, -1, size[2]), 0, 1)
}

// keys cuts what the block may see out of x [t, h, d], as [h, k, d].
func (s span) keys(x *Node) *Node { return Transpose(Slice(x, AxisRange(0, s.end)), 0, 1) }

// scores gives the block's masked, scaled scores [h, q·g, k].
func (t Tree) scores(block span, query, key *Node) *Node {
	scores := MulScalar(device.Product("hqd,hkd->hqk", query, key), scoreScale(key))
	group := query.Shape().Dim(1) / (block.end - block.start)
	ofQuery := func(x *Node) *Node {
		x = InsertAxes(Slice(x, AxisRange(block.start, block.end)), -1)
		return Reshape(BroadcastToDims(x, block.end-block.start, group), 1, -1, 1)
	}
	ofKey := func(x *Node) *Node { return Reshape(Slice(x, AxisRange(0, block.end)), 1, 1, -1) }
	index := Iota(t.Ends.Graph(), t.Ends.Shape(), 0)
	visible := And(LessOrEqual(ofKey(index), ofQuery(index)), LessThan(ofQuery(index), ofKey(t.Ends)))
	if t.Window > 0 {
		visible = And(visible, LessThan(ofQuery(t.Depths), AddScalar(ofKey(t.Depths), t.Window)))
	}
	return applyMask(scores, visible)
}

func scoreScale(key *Node) float64 { return 1 / math.Sqrt(float64(key.Shape().Dim(-1))) }

func applyMask(scores, visible *Node) *Node {
	return Where(BroadcastToDims(visible, scores.Shape().Dimensions...), scores, Scalar(scores.Graph(), scores.DType(), masked))
}

// TreeAttention lets every token attend to itself and its ancestors. Query is [t, h, g, d]; key and
// value are [t, h, d]. It also returns each softmax's log-sum-exp, [t, h, g, 1].
func TreeAttention(tree Tree, query, key, value *Node) (attended, logSum *Node) {
	if hasEvenRows(query) && onCPU(query, treeAttentionName) {
		return cpuTreeAttention(tree, query, key, value)
	}
	if attendsOnCUDA(query, treeAttentionName) {
		return cudaTreeAttention(tree, query, key, value)
	}
	var outputs, logSums []*Node
	for _, block := range queryBlocks(query.Shape().Dim(0)) {
		scores := tree.scores(block, block.queries(query), block.keys(key))
		peak := StopGradient(ReduceAndKeep(scores, ReduceMax, -1))
		weights := Exp(Sub(scores, peak))
		sum := ReduceAndKeep(weights, ReduceSum, -1)
		outputs = append(outputs, block.tokens(Div(device.Product("hqk,hkd->hqd", weights, block.keys(value)), sum)))
		logSums = append(logSums, block.tokens(Add(peak, Log(sum))))
	}
	return device.Narrow(Concatenate(outputs, 0)), Concatenate(logSums, 0)
}

// TreeAttentionBackward takes TreeAttention's arguments and results, and the gradient of attended.
// It computes the attention weights again, so nothing of size t × t is kept between the passes.
func TreeAttentionBackward(tree Tree, query, key, value, attended, logSum, dAttended *Node) (dQuery, dKey, dValue *Node) {
	if hasEvenRows(query) && onCPU(query, treeAttentionName) {
		return cpuTreeAttentionBackward(tree, query, key, value, attended, logSum, dAttended)
	}
	// The softmax's gradient is p·(dp − Σ p·dp), and that sum equals attended · dAttended.
	expected := ReduceAndKeep(Mul(device.Widen(attended), device.Widen(dAttended)), ReduceSum, -1)
	if attendsOnCUDA(query, treeAttentionName) {
		return cudaTreeAttentionBackward(tree, query, key, value, logSum, expected, dAttended)
	}
	var dQueries []*Node
	for _, block := range queryBlocks(query.Shape().Dim(0)) {
		queries := block.queries(query)
		keys := block.keys(key)
		dOutput := block.queries(dAttended)
		weights := Exp(Sub(tree.scores(block, queries, keys), block.queries(logSum)))
		dWeights := device.Product("hqd,hkd->hqk", dOutput, block.keys(value))
		dScores := MulScalar(Mul(weights, Sub(dWeights, block.queries(expected))), scoreScale(key))
		dQueries = append(dQueries, block.tokens(device.Product("hqk,hkd->hqd", dScores, keys)))
		dKey = addToFront(dKey, device.Product("hqd,hqk->hdk", queries, dScores))
		dValue = addToFront(dValue, device.Product("hqd,hqk->hdk", dOutput, weights))
	}
	dQuery = device.Narrow(Concatenate(dQueries, 0))
	dKey = device.Narrow(TransposeAllAxes(dKey, 2, 0, 1))
	dValue = device.Narrow(TransposeAllAxes(dValue, 2, 0, 1))
	return dQuery, dKey, dValue
}

// addToFront adds sum, which covers fewer keys, to the first keys of term [h, d, k].
func addToFront(sum, term *Node) *Node {
	if sum == nil {
		return term
	}
	keys := sum.Shape().Dim(2)
	return Concatenate([]*Node{Add(sum, SliceAxis(term, 2, AxisRange(0, keys))), SliceAxis(term, 2, AxisRangeToEnd(keys))}, 2)
}
