package loop

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/loss"
)

// PolicyGradient describes GRPO's loss and its variants: a policy gradient, plus Beta times the KL divergence
// from the reference.
type PolicyGradient struct {
	ClipLow, ClipHigh float64 // how far the ratio π/π_old may fall below 1, and rise above it
	CISPO             bool    // caps the ratio at ClipHigh itself, and keeps every token's gradient
	SequenceRatio     bool    // takes one ratio for a whole response, as GSPO does

	Beta        float64
	CorrectedKL bool // see loss.CorrectedKL

	// ByResponse makes an example's loss a mean over its tokens. Give the examples a LossSize of 1.
	ByResponse bool
}

// ClippedPolicy is GRPO's usual loss.
func ClippedPolicy(clip, beta float64) Objective {
	return PolicyGradient{ClipLow: clip, ClipHigh: clip, Beta: beta}.Objective()
}

// Objective averages the loss over an update's tokens, unless its examples have a LossSize. It reports it under TRL's names.
func (p PolicyGradient) Objective() Objective {
	metrics := []string{"loss", "clip_ratio/region_mean"}
	if p.CISPO {
		metrics = []string{"loss", "cispo_clip_ratio"}
	}
	if p.Beta > 0 {
		metrics = append(metrics, "kl")
	}
	return Objective{Name: device.Name{Program: "grpo", Settings: p}, Size: trainedTokens, Metrics: metrics, Graph: p.graph}
}

func (p PolicyGradient) graph(rows []Row) (*Node, []*Node) {
	row := rows[0]
	ratio := loss.TokenRatio(row.Response, row.Experience)
	if p.SequenceRatio {
		ratio = loss.SequenceRatio(row.Response, row.Experience)
	}
	total, clipped := loss.ClippedRatio(row.Response, ratio, row.Advantages, p.ClipLow, p.ClipHigh)
	if p.CISPO {
		total, clipped = loss.CISPO(row.Response, ratio, row.Advantages, p.ClipHigh)
	}
	others := []*Node{clipped}
	if p.Beta > 0 {
		divergence := loss.KL(row.Response)
		if p.CorrectedKL {
			divergence = loss.CorrectedKL(row.Response, row.Experience)
		}
		total = Add(total, MulScalar(divergence, p.Beta))
		others = append(others, divergence)
	}
	if p.ByResponse {
		total = Div(total, MaxScalar(ReduceSum(row.Mask, 1), 1))
	}
	return total, append([]*Node{total}, others...)
}

// WeightedLikelihood is REINFORCE's loss, −A·log π, averaged over an update's tokens.
func WeightedLikelihood() Objective {
	return Objective{
		Name:    device.Name{Program: "reinforce"},
		Size:    trainedTokens,
		Metrics: []string{"loss"},
		Graph: func(rows []Row) (*Node, []*Node) {
			row := rows[0]
			weighted := Neg(ReduceSum(Mul(Mul(row.Advantages, row.LogProbs), row.Mask), 1))
			return weighted, []*Node{weighted}
		},
	}
}

// Distillation minimises the reverse KL divergence from a teacher, whose log-probabilities are the Reference.
// It is the clipped policy gradient, in which a token's advantage is log π_teacher − log π_old. "kl" is minus
// the mean of those, which estimates the divergence.
func Distillation(clip float64) Objective {
	return Objective{
		Name:    device.Name{Program: "distill", Settings: clip},
		Size:    trainedTokens,
		Metrics: []string{"loss", "clip_ratio/region_mean", "kl"},
		Graph: func(rows []Row) (*Node, []*Node) {
			row := rows[0]
			row.Advantages = Sub(row.Reference, row.Old)
			policy, clipped := loss.ClippedPolicy(row.Response, row.Experience, clip)
			return policy, []*Node{policy, clipped, Neg(ReduceSum(Mul(row.Advantages, row.Mask), 1))}
		},
	}
}

// ActorCritic is PPO's loss: the clipped policy gradient, plus valueWeight times the clipped value loss.
// It is averaged over an update's tokens, and reported under TRL's names.
func ActorCritic(clip, valueClip, valueWeight float64) Objective {
	return Objective{
		Name:    device.Name{Program: "ppo", Settings: [...]float64{clip, valueClip, valueWeight}},
		Size:    trainedTokens,
		Metrics: []string{"loss", "loss/policy_avg", "loss/value_avg", "policy/clipfrac_avg", "val/clipfrac_avg", "val/ratio", "policy/approxkl_avg"},
		Graph: func(rows []Row) (*Node, []*Node) {
			row := rows[0]
			policy, policyClipped := loss.ClippedPolicy(row.Response, row.Experience, clip)
			value, valueClipped := loss.ClippedValue(row.Response, row.Experience, valueClip)
			ratio, approximateKL := loss.Drift(row.Response, row.Experience)
			total := Add(policy, MulScalar(value, valueWeight))
			return total, []*Node{total, policy, value, policyClipped, valueClipped, ratio, approximateKL}
		},
	}
}

// OnPolicy is the objective for a step with one update, whose policy is the one that generated the
// samples. The old log-probabilities are then the current ones, and need no pass of their own.
func (o Objective) OnPolicy() Objective {
	type onPolicy struct{ settings any }
	graph := o.Graph
	o.Name.Settings = onPolicy{o.Name.Settings}
	o.Graph = func(rows []Row) (*Node, []*Node) {
		for i := range rows {
			rows[i].Old = StopGradient(rows[i].LogProbs)
		}
		return graph(rows)
	}
	return o
}
