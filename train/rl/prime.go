package rl

import (
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/loss"
	"fullstep/train/loop"
)

// PRIME is process reinforcement through implicit rewards (arXiv 2502.01456). A second copy of the policy,
// π_φ, learns from each step's outcomes, and so gives every token a reward without any step labels:
//
//	rₜ = β·(log π_φ(yₜ) − log π_ref(yₜ))
//	Aₜ = (R − the other samples' mean R) + w·Σₛ₌ₜ γˢ⁻ᵗ·(rₛ − the other samples' mean r)
//
// The sums are scaled so that a step's largest is 1, and the advantages are whitened. With w = 0 it is RLOO.
//
// Unlike the paper, it leaves out only the problems whose samples all have one reward, not those that are nearly so.
type PRIME struct {
	Clipping      Clipping       `embed:""`
	Implicit      ImplicitConfig `embed:""`
	ProcessWeight float64        `min:"0" default:"1" help:"The weight of the implicit rewards beside the outcome's. 0 trains no reward model."`
	Discount      float64        `min:"0" max:"1" default:"1" help:"The discount γ on later tokens' implicit rewards."`
}

// DefaultPRIME returns the command's defaults.
func DefaultPRIME() *PRIME { return new(settings.Default[PRIME]()) }

// Name implements Algorithm.
func (PRIME) Name() string { return "prime" }

// Needs implements Algorithm.
func (p PRIME) Needs() Needs {
	needs := Needs{Reference: p.Clipping.Beta > 0, PolicyGradient: true, Group: true, Verdicts: true}
	if p.ProcessWeight > 0 {
		needs.Implicit = &p.Implicit
	}
	return needs
}

// Credit adds each token's implicit advantage to its solution's.
func (p PRIME) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	var rollouts []Rollout
	var outcomes []float64
	var process [][]float64
	for _, group := range lists.Filter(groups, rewardsDiffer) {
		rollouts = append(rollouts, group...)
		outcomes = append(outcomes, loss.LeaveOneOut(lists.Map(group, Rollout.Reward))...)
		if p.ProcessWeight > 0 {
			implicit := lists.Map(group, func(r Rollout) []float64 { return r.ImplicitRewards })
			process = append(process, loss.ProcessAdvantages(implicit, p.Discount)...)
		}
	}
	loss.ScaleToUnit(process)

	var advantages [][]float64
	for i, rollout := range rollouts {
		advantages = append(advantages, slices.Repeat(outcomes[i:i+1], rollout.Length()))
	}
	for i := range process {
		for t, advantage := range process[i] {
			advantages[i][t] += p.ProcessWeight * advantage
		}
	}
	loss.Whiten(advantages)

	var examples []loop.Example
	for i, rollout := range rollouts {
		example := rollout.Example(advantages[i])
		if rollout.ImplicitRewards != nil && !rollout.Graded() { // then the outcome is whether it beat the others
			example.Targets[0].Labels = []float64{data.BinaryVerdict(outcomes[i] > 0).Reward}
		}
		examples = append(examples, example)
	}
	return examples, describeRewards(groups), nil
}

// Objective is the clipped policy gradient, with the KL term.
func (p PRIME) Objective() loop.Objective {
	return loop.ClippedPolicy(p.Clipping.Clip, p.Clipping.Beta)
}
