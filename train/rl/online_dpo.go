package rl

import (
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/prm"
	"fullstep/train/loop"
	"fullstep/train/trainer"
)

// OnlineDPO pairs each problem's right samples with its wrong ones, and takes a preference loss on the
// pairs at once. With a reward model and the loss full-step, it is Full-Step-DPO on fresh samples. It
// chooses and weights pairs by the same code as the verbs pairs and dpo.
//
// Unlike TRL's online DPO, which ranks two samples by a reward model, it pairs by the verifier's verdicts or rewards.
type OnlineDPO struct {
	Pairing    prm.Pairing        `embed:""`
	Preference trainer.Preference `embed:""`
}

// DefaultOnlineDPO returns the command's defaults.
func DefaultOnlineDPO() *OnlineDPO { return new(settings.Default[OnlineDPO]()) }

// Name implements Algorithm.
func (OnlineDPO) Name() string { return "online-dpo" }

// Needs implements Algorithm.
func (o OnlineDPO) Needs() Needs {
	variant := o.Preference.Variant()
	return Needs{Reference: !variant.ReferenceFree, StepRewards: variant.WeightsSteps, Verdicts: true, Group: true}
}

// Check refuses a loss that does not suit whole solutions.
func (o OnlineDPO) Check() error {
	if o.Preference.Variant().SingleStep {
		return input.Errorf("--loss %s needs pairs of single steps, and online-dpo pairs whole solutions; use dpo or full-step", o.Preference.Loss)
	}
	return o.Preference.Check()
}

// Credit makes the pairs, and weights their steps if the loss does.
func (o OnlineDPO) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	hasOnlyWholeReward := func(r Rollout) bool { return len(r.Verdict.ByName) > 0 && r.StepRewards == nil }
	if all := slices.Concat(groups...); o.Needs().StepRewards && len(all) > 0 && len(lists.Filter(all, hasOnlyWholeReward)) == len(all) {
		return nil, nil, input.Errorf(`--loss %s needs a score for each step, and no sample of a step got one; pass --reward-model, or have a --reward give "step_rewards"`, o.Preference.Loss)
	}
	var examples []loop.Example
	for _, group := range groups {
		group = lists.Filter(group, Rollout.scored)
		if o.Needs().StepRewards { // a sample that was too long to be scored has no weights
			group = lists.Filter(group, func(r Rollout) bool { return r.StepRewards != nil })
		}
		samples := lists.Map(group, func(r Rollout) data.Sample { return r.Sample })
		for _, pair := range o.Pairing.Pairs(samples) {
			chosen, rejected := group[pair.Chosen], group[pair.Rejected]
			rows := data.Example{chosen.Sequence, rejected.Sequence}
			examples = append(examples, o.Preference.Example(rows, chosen.StepRewards, rejected.StepRewards, chosen.Row.Place()))
		}
	}
	return examples, loop.Metrics{"pairs": float64(len(examples))}, nil
}

// Objective is the preference loss.
func (o OnlineDPO) Objective() loop.Objective { return o.Preference.Objective() }
