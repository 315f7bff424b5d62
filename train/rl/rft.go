package rl

import (
	"slices"

	"fullstep/internal/lists"
	"fullstep/train/loop"
)

// RejectionFineTuning is SFT on the policy's own right samples (arXiv 2308.01825), with fresh samples at
// every step. A solution that a problem's group repeats counts once. Where the rewards do not say which
// samples are right, it takes those with their group's highest reward.
type RejectionFineTuning struct{}

// Name implements Algorithm.
func (RejectionFineTuning) Name() string { return "rft" }

// Needs implements Algorithm.
func (RejectionFineTuning) Needs() Needs { return Needs{Verdicts: true} }

// Credit keeps the different right samples.
func (RejectionFineTuning) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	var examples []loop.Example
	for _, group := range groups {
		seen := map[string]bool{}
		for _, rollout := range lists.Filter(group, accepts(group)) {
			if text := rollout.Response.Text(); !seen[text] {
				seen[text] = true
				examples = append(examples, rollout.Example(nil))
			}
		}
	}
	return examples, loop.Metrics{"kept_samples": float64(len(examples))}, nil
}

// accepts gives the test of whether one of a group's samples counts as right.
func accepts(group []Rollout) func(Rollout) bool {
	if slices.ContainsFunc(group, Rollout.Graded) || !rewardsDiffer(group) {
		return Rollout.Correct
	}
	highest := slices.Max(lists.Map(group, Rollout.Reward))
	return func(r Rollout) bool { return r.Reward() == highest && r.Response.Finished }
}

// Objective is the negative log-likelihood.
func (RejectionFineTuning) Objective() loop.Objective { return loop.SFT() }
