// Package loss holds the objectives: pure graph functions from tokens' log-probabilities to one
// loss an example. They know nothing of models, trees or batches.
//
// A [Response] is a batch's log-probabilities with its mask. [SFT] takes one, and [DPO], [IPO], [Hinge] and
// [FullStep] take a chosen and a rejected one. For reinforcement learning, [ClippedPolicy], [ClippedValue]
// and [KL] are the terms of PPO's and GRPO's losses. What needs no gradient is computed on plain slices:
// advantages by [GAE] and [GroupAdvantages], and Full-Step-DPO's weights by [TokenWeights].
//
// In the equations w is the chosen response and l the rejected one, σ is the logistic function,
// sg holds a value constant under differentiation, and ρ(y) = log π(y) − log π_ref(y).
package loss

import . "github.com/gomlx/gomlx/pkg/core/graph"

// Response is the trained tokens of a batch of responses. Every field is [examples, tokens].
type Response struct {
	LogProbs  *Node
	Reference *Node // the reference model's log-probabilities
	Mask      *Node // 1 on tokens and 0 on padding
	Weights   *Node // the weight of each token's step, from TokenWeights; Full-Step-DPO only
}

func (r Response) sum(x *Node) *Node { return ReduceSum(Mul(x, r.Mask), 1) }

// LogRatio is ρ.
func (r Response) LogRatio() *Node { return r.sum(Sub(r.LogProbs, r.Reference)) }

// SFT is −log π(y). The caller divides by the number of tokens in the whole batch.
func SFT(r Response) *Node { return Neg(r.sum(r.LogProbs)) }

// MeanNLL is −log π(y) divided by y's number of tokens. Added to a preference loss, it keeps the chosen
// response from growing less likely along with the rejected one.
func MeanNLL(r Response) *Node { return Div(SFT(r), MaxScalar(ReduceSum(r.Mask, 1), 1)) }

// DPO is −log σ(β(ρ(w) − ρ(l))). Step-DPO is this loss on responses of one step.
func DPO(chosen, rejected Response, beta float64) *Node {
	return softplus(Neg(margin(chosen, rejected, beta)))
}

func margin(chosen, rejected Response, beta float64) *Node {
	return MulScalar(Sub(chosen.LogRatio(), rejected.LogRatio()), beta)
}

// Smoothed is label smoothing, for pairs of which a share ε is the wrong way round: (1 − ε)·L(w, l) + ε·L(l, w).
func Smoothed(logistic func(chosen, rejected Response, beta float64) *Node, chosen, rejected Response, beta, epsilon float64) *Node {
	return Add(MulScalar(logistic(chosen, rejected, beta), 1-epsilon), MulScalar(logistic(rejected, chosen, beta), epsilon))
}

// perToken makes ρ a mean over tokens, in place of a sum.
func (r Response) perToken() Response {
	r.Mask = Div(r.Mask, MaxScalar(ReduceAndKeep(r.Mask, ReduceSum, 1), 1))
	return r
}

// NormalizedDPO is DPO with each ρ divided by its response's length.
func NormalizedDPO(chosen, rejected Response, beta float64) *Node {
	return DPO(chosen.perToken(), rejected.perToken(), beta)
}

// IPO is (ρ(w) − ρ(l) − 1/2β)², with each ρ divided by its response's length as in TRL.
func IPO(chosen, rejected Response, beta float64) *Node {
	return Square(AddScalar(margin(chosen.perToken(), rejected.perToken(), 1), -1/(2*beta)))
}

// Hinge is max(0, 1 − β(ρ(w) − ρ(l))).
func Hinge(chosen, rejected Response, beta float64) *Node {
	shortfall := OneMinus(margin(chosen, rejected, beta))
	return Where(GreaterThan(shortfall, ZerosLike(shortfall)), shortfall, ZerosLike(shortfall))
}

// FullStep has the gradient of Full-Step-DPO, with α the steps' weights:
//
//	−β · σ(β(ρ(l) − ρ(w))) · (Σᵢ αᵢ ∇log π(step i of w) − Σᵢ αᵢ ∇log π(step i of l))
//
// Only its gradient is meaningful. As a metric, report DPO's value.
func FullStep(chosen, rejected Response, beta float64) *Node {
	return MulScalar(stepWeightedLoss(chosen, rejected, beta), beta)
}

// FullStepReleased has the gradient of the code that the authors released. It lacks FullStep's
// leading β, and damps tokens that have already moved: with δ a token's log-ratio, its weight is
// multiplied by sg(σ(−δ)) in w and by sg(σ(δ)) in l.
func FullStepReleased(chosen, rejected Response, beta float64) *Node {
	chosen.Weights = Mul(chosen.Weights, Sigmoid(Sub(chosen.Reference, chosen.LogProbs)))
	rejected.Weights = Mul(rejected.Weights, Sigmoid(Sub(rejected.LogProbs, rejected.Reference)))
	return stepWeightedLoss(chosen, rejected, beta)
}

// stepWeightedLoss is sg(σ(β(ρ(l) − ρ(w)))) · (Σ α log π(l) − Σ α log π(w)), summed over tokens.
func stepWeightedLoss(chosen, rejected Response, beta float64) *Node {
	weighted := func(r Response) *Node { return r.sum(Mul(StopGradient(r.Weights), r.LogProbs)) }
	misranked := StopGradient(Sigmoid(Neg(margin(chosen, rejected, beta))))
	return Mul(misranked, Sub(weighted(rejected), weighted(chosen)))
}

// StepCrossEntropy is Σ −y log σ(z) − (1 − y) log σ(−z) over each solution's steps, for logits z
// and labels y from 0 to 1. All three arguments are [examples, steps].
func StepCrossEntropy(logits, labels, mask *Node) *Node {
	return ReduceSum(Mul(Sub(softplus(logits), Mul(labels, logits)), mask), 1)
}

// ImplicitCrossEntropy is −y log σ(βρ) − (1 − y) log σ(−βρ), for each response's outcome y. It trains an
// implicit reward model without pairs.
func ImplicitCrossEntropy(r Response, outcomes *Node, beta float64) *Node {
	logits := MulScalar(r.LogRatio(), beta)
	return Sub(softplus(logits), Mul(outcomes, logits))
}

// softplus is log(1 + eˣ). GoMLX's goes through Max and Abs, whose gradients are arbitrary at
// zero, which is exactly where DPO starts.
func softplus(x *Node) *Node {
	positive := GreaterThan(x, ZerosLike(x))
	return Add(Where(positive, x, ZerosLike(x)), Log1p(Exp(Where(positive, Neg(x), x))))
}
