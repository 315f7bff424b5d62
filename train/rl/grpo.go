package rl

import (
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/loss"
	"fullstep/train/loop"
)

// GRPO is group relative policy optimization (arXiv 2402.03300). A problem's other samples are the baseline:
//
//	Aᵢ = (rᵢ − mean r) / (std r + 10⁻⁴)
//
// With a reward for each step, all the group's rewards are normalised together, and a token's advantage is
// the sum of those at or after it. The KL divergence from the reference is a term of the loss.
//
// Unlike the paper, it averages the loss over all of an update's tokens, not over each sample's first.
type GRPO struct {
	Clipping Clipping `embed:""`
}

// DefaultGRPO returns the command's defaults.
func DefaultGRPO() *GRPO { return new(settings.Default[GRPO]()) }

// Name implements Algorithm.
func (GRPO) Name() string { return "grpo" }

// Needs implements Algorithm.
func (g GRPO) Needs() Needs {
	return Needs{Reference: g.Clipping.Beta > 0, PolicyGradient: true, Group: true}
}

// Credit gives every roll-out its advantages within its group.
func (GRPO) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	var examples []loop.Example
	for _, group := range groups {
		episodes := lists.Map(group, func(r Rollout) loss.Episode { return r.Episode })
		for i, advantages := range loss.GroupAdvantages(episodes) {
			examples = append(examples, group[i].Example(advantages))
		}
	}
	return examples, describeRewards(groups), nil
}

// Objective is the clipped policy gradient, with the KL term.
func (g GRPO) Objective() loop.Objective { return loop.ClippedPolicy(g.Clipping.Clip, g.Clipping.Beta) }
