package rl

import (
	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/loss"
	"fullstep/train/loop"
)

// TreeRL samples a tree of solutions to each problem, and credits a step by how it changes the chance of a
// right answer, as TreeRL (arXiv 2506.11902) and Segment Policy Optimization (arXiv 2505.23564) do:
//
//	V(node) = the mean reward of the leaves below it     A = V(child) − V(parent)
//
// It needs no reward model and no critic. Unlike TreeRL it forks at random steps, not at surprising tokens.
type TreeRL struct {
	Clipping  Clipping `embed:""`
	Forking   Forking  `embed:""`
	Advantage string   `enum:"steps,outcome" default:"steps" help:"steps credits a step by its change in value. outcome is the control: GRPO's advantages, on the same trees."`
}

// DefaultTreeRL returns the command's defaults.
func DefaultTreeRL() *TreeRL { return new(settings.Default[TreeRL]()) }

// Name implements Algorithm.
func (TreeRL) Name() string { return "tree-rl" }

// Needs implements Algorithm.
func (t TreeRL) Needs() Needs {
	return Needs{Reference: t.Clipping.Beta > 0, PolicyGradient: true, Forking: t.Forking}
}

// Credit leaves out the trees whose leaves all have one reward.
func (t TreeRL) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	var examples []loop.Example
	for _, tree := range lists.Filter(groups, rewardsDiffer) {
		for i, advantages := range t.advantages(tree) {
			examples = append(examples, tree[i].Example(advantages))
		}
	}
	return examples, describeRewards(groups), nil
}

func (t TreeRL) advantages(tree []Rollout) [][]float64 {
	if t.Advantage == "outcome" {
		return loss.GroupAdvantages(lists.Map(tree, func(r Rollout) loss.Episode { return r.Episode }))
	}
	rewards := lists.Map(tree, Rollout.Reward)
	loss.Whiten([][]float64{rewards}) // to GRPO's scale
	return loss.TreeAdvantages(lists.Map(tree, func(r Rollout) data.Sequence { return r.Sequence }), rewards)
}

// Objective is the clipped policy gradient, with the KL term.
func (t TreeRL) Objective() loop.Objective {
	return loop.ClippedPolicy(t.Clipping.Clip, t.Clipping.Beta)
}
