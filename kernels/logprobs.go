package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
)

// Logits multiplies hidden states [t, width] by the output embedding [v, width].
func Logits(hidden, embedding *Node) *Node { return device.Product("tw,vw->tv", hidden, embedding) }

// LogProbs gives the log-probability of each hidden state's target id, and the log of the softmax's
// denominator, both [t]. Callers pass a chunk of tokens at a time, which bounds the logits' memory.
func LogProbs(hidden, embedding, targets *Node) (logProbs, logSum *Node) {
	logits := Logits(hidden, embedding)
	peak := StopGradient(ReduceMax(logits, 1))
	logSum = Add(peak, Log(ReduceSum(Exp(Sub(logits, InsertAxes(peak, -1))), 1)))
	row := Iota(targets.Graph(), targets.Shape(), 0)
	return Sub(Gather(logits, Stack([]*Node{row, targets}, 1)), logSum), logSum
}

// LogProbsBackward takes LogProbs' arguments, its logSum and the gradient of logProbs.
// The compiler drops dEmbedding's product when it goes unused.
func LogProbsBackward(hidden, embedding, targets, logSum, dLogProbs *Node) (dHidden, dEmbedding *Node) {
	logits := Logits(hidden, embedding)
	ids := Iota(logits.Graph(), shapes.Make(targets.DType(), logits.Shape().Dimensions...), 1)
	isTarget := ConvertDType(Equal(ids, InsertAxes(targets, -1)), logits.DType())
	dLogits := Mul(InsertAxes(dLogProbs, -1), Sub(isTarget, Exp(Sub(logits, InsertAxes(logSum, -1)))))
	return device.Product("tv,vw->tw", dLogits, embedding), device.Product("tv,tw->vw", dLogits, hidden)
}
