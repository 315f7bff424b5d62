package rl

import (
	"cmp"

	"fullstep/grade"
	"fullstep/internal/defaults"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/trainer"
)

// Config is the settings that all algorithms share. A batch counts problems.
type Config struct {
	Trainer      trainer.Config  `embed:""`
	RewardModel  prm.Source      `embed:""`
	RewardConfig RewardConfig    `embed:""`
	Updates      Updates         `embed:""`
	Decoding     policy.Decoding `embed:""`
	MaxSamples   int             `min:"0" max:"10000000" placeholder:"N" help:"Where no sample is right, keep doubling their number until one is, up to N."`
	Grading      grade.Grading   `embed:""`

	Scorer prm.Scorer `kong:"-"` // in place of RewardModel
}

// DefaultConfig returns the command's defaults.
func DefaultConfig() Config { return settings.Default[Config]() }

var defaultSchedules = trainer.Defaults{
	LoRA:       trainer.Schedule{LR: defaults.OnPolicy.LoRA, BatchSize: defaults.OnPolicy.BatchSize},
	AllWeights: trainer.Schedule{LR: defaults.OnPolicy.AllWeights, BatchSize: defaults.OnPolicy.BatchSize},
}

// RewardConfig says how a reward model's scores become rewards.
type RewardConfig struct {
	Rewards      string  `enum:"auto,outcome,steps,lowest" default:"auto" help:"outcome is one reward at the end: the reward model's, or without one the verifier's. steps is each step's score at its end, which pays for extra steps. lowest is the lowest step's score, which does not. auto is lowest with a step reward model, else outcome."`
	AnswerWeight float64 `min:"0" default:"${answerWeight=0}" help:"Beside a reward model's rewards, pay this much for a right answer. With --reward it multiplies those rewards, and 0 stands for 1."`
}

// Updates says how often the weights are updated on a step's samples.
type Updates struct {
	Passes      int `min:"0" max:"10000000" placeholder:"N" help:"PPO epochs: passes over each step's samples (default 4 for ppo, else 1)."`
	MiniBatches int `min:"1" default:"1" help:"Updates of the weights in each pass."`
}

func (u Updates) single() bool { return u.Passes*u.MiniBatches == 1 }

// resolve replaces "auto", and refuses rewards that the scorer, which may be nil, cannot give.
func (r *RewardConfig) resolve(scorer prm.Scorer, grading grade.Grading) error {
	if scorer != nil && len(grading.Reward) > 0 {
		r.AnswerWeight = cmp.Or(r.AnswerWeight, 1)
	}
	scoresSteps := scorer != nil && scorer.ScoresSteps()
	if r.Rewards == "auto" {
		r.Rewards = string(loss.LastScore)
		if scoresSteps {
			r.Rewards = string(loss.LowestScore)
		}
	}
	switch {
	case loss.RewardShape(r.Rewards) != loss.LastScore && !scoresSteps:
		return input.Errorf("--rewards %s needs a score for each step; pass --reward-model with a step reward model, or use --rewards outcome", r.Rewards)
	case scorer == nil && r.AnswerWeight != 0:
		return input.Errorf("--answer-weight adds to a reward model's rewards, and without one the answer is all the reward already; leave it out, or pass --reward-model")
	}
	return nil
}

// shape charges the lowest score to the steps that cause it, if there is a critic to credit them. Normalised
// within a group, such charges would pay for the number of steps again, so there it is one reward.
func (r RewardConfig) shape(needs Needs) loss.RewardShape {
	shape := loss.RewardShape(r.Rewards)
	if shape == loss.LowestScore && needs.ValueHead {
		return loss.ScoreDrops
	}
	return shape
}
