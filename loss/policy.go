package loss

import . "github.com/gomlx/gomlx/pkg/core/graph"

// Experience is what reinforcement knows of a response's tokens. Every field is [examples, tokens].
type Experience struct {
	Old        *Node // the log-probabilities that the tokens were drawn with
	Advantages *Node

	// PPO only.
	Values, OldValues *Node
	Returns           *Node // the values' targets
}

// The functions here give sums over a response's tokens. The caller divides by the whole batch's.

// ClippedPolicy is −min(r·A, clip(r, 1 − ε, 1 + ε)·A), where r = π/π_old and A is the advantage.
// Clipped counts the tokens on which the clip holds, and so has no gradient.
func ClippedPolicy(r Response, e Experience, epsilon float64) (loss, clipped *Node) {
	ratio := Exp(Sub(r.LogProbs, e.Old))
	gain := Neg(e.Advantages)
	return r.pessimistic(Mul(gain, ratio), Mul(gain, ClipScalar(ratio, 1-epsilon, 1+epsilon)))
}

// ClippedValue is ½·max((V − R)², (V_old + clip(V − V_old, −ε, ε) − R)²), for returns R.
func ClippedValue(r Response, e Experience, epsilon float64) (loss, clipped *Node) {
	moved := Sub(e.Values, e.OldValues)
	held := Sub(e.Values, Sub(moved, ClipScalar(moved, -epsilon, epsilon))) // exactly V within the clip
	loss, clipped = r.pessimistic(Square(Sub(e.Values, e.Returns)), Square(Sub(held, e.Returns)))
	return MulScalar(loss, 0.5), clipped
}

// pessimistic takes the larger loss. Max would do, but for its gradient where the two are equal,
// which is at every token that is not clipped.
func (r Response) pessimistic(free, held *Node) (loss, clipped *Node) {
	isClipped := GreaterThan(held, free)
	return r.sum(Where(isClipped, StopGradient(held), free)), r.sum(ConvertDType(isClipped, free.DType()))
}

// KL estimates the divergence of the policy from the reference on the policy's samples, as GRPO
// does: q − log q − 1 with q = π_ref/π, which is never negative.
func KL(r Response) *Node {
	logQ := Sub(r.Reference, r.LogProbs)
	return r.sum(AddScalar(Sub(Exp(logQ), logQ), -1))
}

// Drift gives the ratio π/π_old, and ½·(log of it)², which estimates the divergence between the two.
func Drift(r Response, e Experience) (ratio, divergence *Node) {
	logRatio := Sub(r.LogProbs, e.Old)
	return r.sum(Exp(logRatio)), MulScalar(r.sum(Square(logRatio)), 0.5)
}
