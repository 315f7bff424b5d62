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
	ratio := Exp(Sub(r.LogProbs, e.Old))
	negAdvantage := Neg(e.Advantages)
	return r.pessimistic(Mul(negAdvantage, ratio), Mul(negAdvantage, ClipScalar(ratio, 1-epsilon, 1+epsilon)))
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
func KL(r Response) *Node {
	logQ := Sub(r.Reference, r.LogProbs)
	return r.sum(AddScalar(Sub(Exp(logQ), logQ), -1))
}

// Drift gives the importance ratio π/π_old, and the approximate KL between the two, ½·(log π/π_old)².
func Drift(r Response, e Experience) (ratio, divergence *Node) {
	logRatio := Sub(r.LogProbs, e.Old)
	return r.sum(Exp(logRatio)), MulScalar(r.sum(Square(logRatio)), 0.5)
}
