package loop

// PPO and GRPO on episodes that the caller generates and rewards itself, as token ids. Package rl does
// all of that from files and settings, and is where new algorithms go. This file keeps the released API
// working, on the same losses and advantages.

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/model"
)

// Episode is a rewarded sample, with what the metrics say of it.
type Episode struct {
	loss.Episode
	Steps           int
	Correct, CutOff bool
}

// Play rolls out episodes from the policy as it is now, a group for each problem. To make a resumed run
// exact, its random numbers must depend on the step alone. Validation calls it with the step -1.
type Play func(ctx context.Context, step int, problems []Example) ([][]Episode, error)

// Reinforcement is what PPO and GRPO share. Their examples are problems, whose row is a prompt.
// A step rolls out a batch of them, and then updates the weights Passes × MiniBatches times.
// New code should use package rl.
type Reinforcement struct {
	Policy, Reference *model.Model // Reference may be nil when Beta is 0
	Play              Play
	Beta              float64 // of the KL divergence from the reference
	Clip              float64
	Passes            int // PPO epochs
	MiniBatches       int
}

// GRPO is rl.GRPO for a Play.
type GRPO struct{ Reinforcement }

// Objective averages the loss over an update's tokens, and reports it under TRL's names.
func (g GRPO) Objective() Objective {
	objective := ClippedPolicy(g.Clip, g.Beta)
	onPolicy := g.Passes*g.MiniBatches == 1
	if onPolicy {
		objective = objective.OnPolicy()
	}
	objective.Collector = playCollector{g.Reinforcement, !onPolicy, func(groups [][]Episode, targets []*Targets, means *stats.Means) {
		for _, group := range groups {
			episodes := lists.Map(group, func(e Episode) loss.Episode { return e.Episode })
			totals := lists.Map(group, func(e Episode) float64 { return stats.Sum(e.Rewards) })
			for i, advantages := range loss.GroupAdvantages(episodes) {
				targets[i].Advantages = advantages
				means.Add("reward", totals[i])
				means.Add("reward_std", stats.Deviation(totals))
				means.AddIf("frac_reward_zero_std", slices.Min(totals) == slices.Max(totals))
			}
			targets = targets[len(group):]
		}
	}}
	return objective
}

// PPO is rl.PPO for a Play.
type PPO struct {
	Reinforcement
	Critic
}

// Critic is PPO's settings for values.
type Critic struct{ ValueClip, ValueWeight, Discount, Lambda float64 }

// Objective averages the loss over an update's tokens, and reports it under TRL's names.
func (p PPO) Objective() Objective {
	objective := ActorCritic(p.Clip, p.ValueClip, p.ValueWeight)
	objective.Collector = playCollector{p.Reinforcement, true, func(groups [][]Episode, targets []*Targets, means *stats.Means) {
		var advantages [][]float64
		for i, episode := range slices.Concat(groups...) {
			t := targets[i]
			rewards := episode.TokenRewards()
			divergence := loss.PenalizeKL(rewards, t.Old, t.Reference, p.Beta)
			t.Advantages, t.Returns = loss.GAE(rewards, t.OldValues, p.Discount, p.Lambda)
			advantages = append(advantages, t.Advantages)
			means.Add("objective/scores", stats.Sum(episode.Rewards))
			means.Add("objective/non_score_reward", -p.Beta*divergence)
			means.Add("objective/rlhf_reward", stats.Sum(rewards))
			means.Add("objective/entropy", -stats.Sum(t.Old))
			if t.Reference != nil {
				means.Add("objective/kl", divergence)
			}
		}
		loss.Whiten(advantages)
	}}
	return objective
}

// playCollector is a Collector made of a Play.
type playCollector struct {
	settings Reinforcement
	needsOld bool
	credit   func(groups [][]Episode, targets []*Targets, means *stats.Means) // with a target for each episode
}

func (c playCollector) Collect(ctx context.Context, step int, problems []Example, microBatchTokens int) ([][]Example, Metrics, error) {
	r := c.settings
	groups, err := r.Play(ctx, step, problems)
	if err != nil {
		return nil, nil, err
	}
	var examples []Example
	means := stats.NewMeans(len(slices.Concat(groups...)))
	for g, group := range groups {
		for _, e := range group {
			examples = append(examples, Example{Rows: data.Example{e.Row}, Targets: make([]Targets, 1), Place: problems[g].Place})
			means.AddIf("accuracy", e.Correct)
			means.AddIf("completions/clipped_ratio", e.CutOff)
			means.Add("completions/mean_length", float64(len(e.Row.IDs)-e.Row.Start))
			means.Add("completions/mean_steps", float64(e.Steps))
		}
	}
	miniBatches := lists.Split(examples, r.MiniBatches)
	for _, batch := range miniBatches {
		if r.Reference != nil {
			if err := SetReference(ctx, r.Reference, batch, microBatchTokens); err != nil {
				return nil, nil, err
			}
		}
		if c.needsOld {
			if err := SetOld(ctx, r.Policy, batch, microBatchTokens); err != nil {
				return nil, nil, err
			}
		}
	}
	c.credit(groups, lists.Map(examples, func(e Example) *Targets { return &e.Targets[0] }), means)
	return slices.Repeat(miniBatches, max(0, r.Passes)), means.ByName, nil
}

func (c playCollector) Validate(ctx context.Context, problems []Example) (Metrics, error) {
	groups, err := c.settings.Play(ctx, -1, problems)
	episodes := slices.Concat(groups...)
	means := stats.NewMeans(len(episodes))
	for _, e := range episodes {
		means.Add("reward", stats.Sum(e.Rewards))
		means.AddIf("accuracy", e.Correct)
	}
	return means.ByName, err
}
