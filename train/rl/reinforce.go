package rl

import (
	"cmp"
	"slices"

	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/train/loop"
)

// REINFORCE lies between rejection fine-tuning and GRPO. Its baseline is a share c of the group's accuracy p:
//
//	∇J = E[(r − c·p)·∇log π] / p
//
// It estimates that from one right and one wrong sample of each problem, since training on a sample costs more than
// generating it. Their advantages are 1 − c·p and −c·(1 − p).
//
// With c < 1, a problem that is always solved still has a gradient. That holds the policy in place, as a KL term
// would, without a reference. Dividing by p gives hard problems as much weight as easy ones.
type REINFORCE struct {
	BaselineWeight float64 `min:"0" max:"1" default:"0.25" help:"The share of a problem's accuracy that is taken as the baseline. 0 trains on right samples alone; 1 pushes a wrong sample down as hard as a right one up."`
}

// DefaultREINFORCE returns the command's defaults.
func DefaultREINFORCE() *REINFORCE { return new(settings.Default[REINFORCE]()) }

// Name implements Algorithm.
func (REINFORCE) Name() string { return "reinforce" }

// Needs implements Algorithm.
func (REINFORCE) Needs() Needs { return Needs{Verdicts: true, Group: true} }

// Credit takes each group's best right sample and its worst wrong one, and of equals the first.
// It calls samples right as RejectionFineTuning does.
func (r REINFORCE) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	byReward := func(a, b Rollout) int { return cmp.Compare(a.Reward(), b.Reward()) }
	var examples []loop.Example
	add := func(rollout Rollout, advantage float64) {
		if advantage != 0 {
			examples = append(examples, rollout.Example(slices.Repeat([]float64{advantage}, rollout.Length())))
		}
	}
	for _, group := range groups {
		group = lists.Filter(group, Rollout.scored)
		right, wrong := lists.Partition(group, accepts(group))
		if len(right) == 0 {
			continue
		}
		accuracy := float64(len(right)) / float64(len(group))
		add(slices.MaxFunc(right, byReward), 1-r.BaselineWeight*accuracy)
		if len(wrong) > 0 {
			add(slices.MinFunc(wrong, byReward), -r.BaselineWeight*(1-accuracy))
		}
	}
	metrics := describeRewards(groups)
	metrics["kept_samples"] = float64(len(examples))
	return examples, metrics, nil
}

// Objective is −A·log π, with no importance ratio, even in later passes.
func (REINFORCE) Objective() loop.Objective { return loop.WeightedLikelihood() }
