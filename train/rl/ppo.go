package rl

import (
	"slices"

	"fullstep/internal/settings"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/train/loop"
)

// PPO is proximal policy optimization (arXiv 1707.06347), as TRL does it. A learned value is the baseline:
//
//	rₜ ← rₜ − β·(log π(yₜ) − log π_ref(yₜ))     A = GAE(r, V), whitened over the step
//
// With a step reward model it is Math-Shepherd's step-by-step PPO.
//
// Unlike TRL, its critic is a head on the policy, not a second model.
type PPO struct {
	Clipping Clipping `embed:""`
	Critic   Critic   `embed:""`
}

// Critic is PPO's settings for its value head.
type Critic struct {
	ValueClip   float64 `above:"0" default:"0.2" help:"How far a value may move in one step before it stops gaining."`
	ValueWeight float64 `min:"0" default:"0.1" help:"The weight of the value loss."`
	Discount    float64 `min:"0" max:"1" default:"1" help:"The discount γ on later tokens' rewards."`
	Lambda      float64 `min:"0" max:"1" default:"0.95" help:"GAE's λ: 1 trusts the rewards alone, and 0 the values."`
}

// DefaultPPO returns the command's defaults.
func DefaultPPO() *PPO { return new(settings.Default[PPO]()) }

// Name implements Algorithm.
func (PPO) Name() string { return "ppo" }

// Needs implements Algorithm.
func (p PPO) Needs() Needs {
	return Needs{Reference: p.Clipping.Beta > 0, PolicyGradient: true, LogProbs: true, ValueHead: true, Passes: 4}
}

// Credit gives every roll-out its advantages, and the returns that its values are trained towards.
func (p PPO) Credit(groups [][]Rollout) ([]loop.Example, loop.Metrics, error) {
	var examples []loop.Example
	var allAdvantages [][]float64
	means := stats.NewMeans(countRollouts(groups))
	for _, rollout := range slices.Concat(groups...) {
		rewards := rollout.Episode.TokenRewards()
		divergence := loss.PenalizeKL(rewards, rollout.LogProbs, rollout.Reference, p.Clipping.Beta)
		advantages, returns := loss.GAE(rewards, rollout.Values, p.Critic.Discount, p.Critic.Lambda)

		example := rollout.Example(advantages)
		example.Targets[0].Returns = returns
		examples = append(examples, example)
		allAdvantages = append(allAdvantages, advantages)

		means.Add("objective/scores", rollout.Reward())
		means.Add("objective/non_score_reward", -p.Clipping.Beta*divergence)
		means.Add("objective/rlhf_reward", stats.Sum(rewards))
		means.Add("objective/entropy", -stats.Sum(rollout.LogProbs))
		if rollout.Reference != nil {
			means.Add("objective/kl", divergence)
		}
	}
	loss.Whiten(allAdvantages) // in place, so the examples have them
	return examples, means.ByName, nil
}

// Objective is the clipped policy gradient, with the clipped value loss.
func (p PPO) Objective() loop.Objective {
	return loop.ActorCritic(p.Clipping.Clip, p.Critic.ValueClip, p.Critic.ValueWeight)
}
