package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
)

// Logits multiplies hidden states [t, hidden size] by the output embedding [v, hidden size].
func Logits(hidden, embedding *Node) *Node { return Sum(nil, Product("tw,vw->tv", hidden, embedding)) }

// Scored is what LogProbs finds for each hidden state.
type Scored struct {
	LogProbs *Node // [t]: of the target id
	LogSum   *Node // [t]: the log-sum-exp of the logits
	Slopes   *Node // [t, hidden size]: the gradient of the log-probability with respect to the hidden state
}

// LogProbs scores each hidden state's target id. Callers pass a chunk of tokens at a time, which
// bounds the logits' memory. With slopes, the gradients are computed too, while the logits exist, so
// that the backward pass of a frozen embedding need not compute the logits again.
func LogProbs(hidden, embedding, targets *Node, slopes bool) (s Scored) {
	if hasEvenRows(hidden) && onCPU(hidden, logProbsName) {
		return cpuLogProbs(hidden, embedding, targets, slopes)
	}
	logits := Logits(hidden, embedding)
	if onCUDA(logits, logProbsName) {
		s.LogProbs, s.LogSum = cudaLogProbs(logits, targets)
	} else {
		s.LogSum = logSumExp(logits, 1)
		s.LogProbs = Sub(Gather(logits, Stack([]*Node{Iota(targets.Graph(), targets.Shape(), 0), targets}, 1)), s.LogSum)
	}
	if slopes {
		s.Slopes = Sum(nil, Product("tv,vw->tw", logitGradients(logits, targets, s.LogSum, OnesLike(s.LogSum)), embedding))
	}
	return s
}

// AddEmbeddingGradient adds the embedding's gradient to sum, given that of LogProbs' log-probabilities.
func AddEmbeddingGradient(sum, hidden, embedding, targets, logSum, dLogProbs *Node) *Node {
	return Sum(sum, Product("tv,tw->vw", logitGradients(Logits(hidden, embedding), targets, logSum, dLogProbs), hidden))
}

func logSumExp(x *Node, axis int) *Node {
	peak := StopGradient(ReduceMax(x, axis))
	return Add(peak, Log(ReduceSum(Exp(Sub(x, InsertAxes(peak, axis))), axis)))
}

// logitGradients is dLogProbs·(onehot(target) − softmax(logits)).
func logitGradients(logits, targets, logSum, dLogProbs *Node) *Node {
	if onCUDA(logits, logProbsName) {
		return cudaLogitGradients(logits, targets, logSum, dLogProbs)
	}
	ids := Iota(logits.Graph(), shapes.Make(targets.DType(), logits.Shape().Dimensions...), 1)
	isTarget := ConvertDType(Equal(ids, InsertAxes(targets, -1)), logits.DType())
	return device.Narrow(Mul(InsertAxes(dLogProbs, -1), Sub(isTarget, Exp(Sub(logits, InsertAxes(logSum, -1))))))
}
