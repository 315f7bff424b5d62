package loss

import . "github.com/gomlx/gomlx/pkg/core/graph"

// Experience is what a roll-out recorded for a response's tokens. Every field is [examples, tokens].
type Experience struct {
	Old        *Node // the log-probabilities that the tokens were sampled with
	Advantages *Node

	// PPO only.
	Values, OldValues *Node
	Returns           *Node // the values' targets
}

// The functions here give sums over a response's tokens. The caller divides by the number of tokens in the whole batch.

// ClippedPolicy is −min(r·A, clip(r, 1 − ε, 1 + ε)·A), where r = π/π_old and A is the advantage.
// clipped counts the tokens on which the clip applies. Those give no gradient.
func ClippedPolicy(r Response, e Experience, epsilon float64) (loss, clipped *Node) {
	return ClippedRatio(r, TokenRatio(r, e), e.Advantages, epsilon, epsilon)
}

// TokenRatio is each token's π/π_old.
func TokenRatio(r Response, e Experience) *Node { return Exp(Sub(r.LogProbs, e.Old)) }

// SequenceRatio gives every token the geometric mean of its response's ratios, as GSPO does (arXiv 2507.18071).
func SequenceRatio(r Response, e Experience) *Node {
	meanLogRatio := r.perToken().sum(Sub(r.LogProbs, e.Old))
	return BroadcastToShape(InsertAxes(Exp(meanLogRatio), -1), r.LogProbs.Shape())
}

// ClippedRatio is ClippedPolicy for any ratio, clipped to 1 − low and 1 + high. A high above low is DAPO's
// clip-higher (arXiv 2503.14476), which lets unlikely tokens rise further.
func ClippedRatio(r Response, ratio, advantages *Node, low, high float64) (loss, clipped *Node) {
	negAdvantage := Neg(advantages)
	return r.pessimistic(Mul(negAdvantage, ratio), Mul(negAdvantage, ClipScalar(ratio, 1-low, 1+high)))
}

// CISPO is −sg(min(r, most))·A·log π (arXiv 2506.13585). It caps a token's weight and keeps its gradient.
// clipped counts the capped tokens that have a positive advantage, as TRL does.
func CISPO(r Response, ratio, advantages *Node, most float64) (loss, clipped *Node) {
	weight := StopGradient(MinScalar(ratio, most))
	capped := LogicalAnd(GreaterThan(ratio, weight), GreaterThan(advantages, ZerosLike(advantages)))
	return Neg(r.sum(Mul(Mul(weight, advantages), r.LogProbs))), r.sum(ConvertDType(capped, ratio.DType()))
}

// ClippedValue is ½·max((V − R)², (V_old + clip(V − V_old, −ε, ε) − R)²), for returns R.
func ClippedValue(r Response, e Experience, epsilon float64) (loss, clipped *Node) {
	change := Sub(e.Values, e.OldValues)
	clippedValues := Sub(e.Values, Sub(change, ClipScalar(change, -epsilon, epsilon))) // exactly V within the clip
	loss, clipped = r.pessimistic(Square(Sub(e.Values, e.Returns)), Square(Sub(clippedValues, e.Returns)))
	return MulScalar(loss, 0.5), clipped
}

// pessimistic takes the larger loss of each token. It avoids Max, whose gradient is wrong where the two
// are equal, as they are at every token that is not clipped.
func (r Response) pessimistic(unclippedLoss, clippedLoss *Node) (loss, clipped *Node) {
	isClipped := GreaterThan(clippedLoss, unclippedLoss)
	return r.sum(Where(isClipped, StopGradient(clippedLoss), unclippedLoss)), r.sum(ConvertDType(isClipped, unclippedLoss.DType()))
}

// KL estimates the divergence of the policy from the reference on the policy's samples, as GRPO
// does: q − log q − 1 with q = π_ref/π, which is never negative.
func KL(r Response) *Node { return r.sum(tokenKL(r)) }

// CorrectedKL weights each token's KL by π/π_old. Its gradient is then that of KL(π ‖ π_ref), which KL's is not.
func CorrectedKL(r Response, e Experience) *Node { return r.sum(Mul(tokenKL(r), TokenRatio(r, e))) }

func tokenKL(r Response) *Node {
	logQ := Sub(r.Reference, r.LogProbs)
	return AddScalar(Sub(Exp(logQ), logQ), -1)
}

// Drift gives the importance ratio π/π_old, and the approximate KL between the two, ½·(log π/π_old)².
func Drift(r Response, e Experience) (ratio, divergence *Node) {
	logRatio := Sub(r.LogProbs, e.Old)
	return r.sum(Exp(logRatio)), MulScalar(r.sum(Square(logRatio)), 0.5)
}
