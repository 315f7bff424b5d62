package rl

import (
	"fullstep/train/loop"
)

// RejectionFineTuning is SFT on the policy's own right samples (arXiv 2308.01825), with fresh samples at
// every step. A solution that a problem's group repeats counts once.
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
		for _, rollout := range group {
			if text := rollout.Response.Text(); rollout.Correct() && !seen[text] {
				seen[text] = true
				examples = append(examples, rollout.Example(nil))
			}
		}
	}
	return examples, loop.Metrics{"kept_samples": float64(len(examples))}, nil
}

// Objective is the negative log-likelihood.
func (RejectionFineTuning) Objective() loop.Objective { return loop.SFT() }
