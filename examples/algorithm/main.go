// Command algorithm is fullstep with one more on-policy algorithm: RLOO (arXiv 2402.14740). It is a module
// of its own, as yours would be; see its go.mod.
//
//	cd examples/algorithm
//	go run . rloo --model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out runs/rloo
package main

import (
	"slices"

	"fullstep/train/cli"
	"fullstep/train/loop"
	"fullstep/train/rl"
)

// RLOO is REINFORCE with a leave-one-out baseline: the mean reward of the problem's other samples.
// Its exported fields become flags.
type RLOO struct {
	Beta float64 `min:"0" default:"0.04" help:"The weight of the KL divergence from the model that training starts from."`
	Clip float64 `above:"0" default:"0.2" help:"How far a token's probability ratio may move from 1 before it stops gaining."`
}

// Name is its verb.
func (RLOO) Name() string { return "rloo" }

// Needs asks the loop for what the loss reads.
func (r RLOO) Needs() rl.Needs {
	return rl.Needs{Reference: r.Beta > 0, PolicyGradient: true, Group: true}
}

// Credit gives every token of a roll-out the same advantage.
func (RLOO) Credit(groups [][]rl.Rollout) ([]loop.Example, loop.Metrics, error) {
	var examples []loop.Example
	meanReward := 0.0
	for _, group := range groups {
		total := 0.0
		for _, rollout := range group {
			total += rollout.Reward()
		}
		meanReward += total / float64(len(group)*len(groups))
		for _, rollout := range group {
			baseline := (total - rollout.Reward()) / float64(len(group)-1)
			advantages := slices.Repeat([]float64{rollout.Reward() - baseline}, rollout.Length())
			examples = append(examples, rollout.Example(advantages))
		}
	}
	return examples, loop.Metrics{"reward": meanReward}, nil
}

// Objective is GRPO's.
func (r RLOO) Objective() loop.Objective { return loop.ClippedPolicy(r.Clip, r.Beta) }

var extension = cli.Algorithm(&RLOO{}, "Train with RLOO: reinforce the samples that score above the mean of their problem's others.")

func main() { cli.Main(extension) }
