package rl

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/model"
	"fullstep/train/loop"
)

// ImplicitConfig is the settings of an implicit reward model that is trained beside the policy. It starts as a
// copy of the policy, and learns from the examples that Credit returns, by cross-entropy on their outcomes.
type ImplicitConfig struct {
	ImplicitBeta float64 `above:"0" default:"0.05" help:"The β that turns the implicit reward model's log-ratios into rewards."`
	ImplicitLR   float64 `name:"implicit-lr" min:"0" placeholder:"RATE" help:"The implicit reward model's learning rate (default twice the policy's)."`
}

// addImplicitRewards scores with the reward model as it was before this step's outcomes were known.
func (c *collector) addImplicitRewards(ctx context.Context, groups [][]Rollout, microBatchTokens int) error {
	rows := lists.Map(slices.Concat(groups...), func(r Rollout) data.Example { return data.Example{r.Episode.Row} })
	reference, err := c.reference.EvaluateAll(ctx, rows, microBatchTokens, nil)
	if err != nil {
		return err
	}
	learned, err := c.implicit.EvaluateAll(ctx, rows, microBatchTokens, nil)
	if err != nil {
		return err
	}
	beta := c.algorithm.Needs().Implicit.ImplicitBeta
	next := 0
	for _, group := range groups {
		for i := range group {
			group[i].Reference = reference[next][0].LogProbs
			for t, logProb := range learned[next][0].LogProbs {
				group[i].ImplicitRewards = append(group[i].ImplicitRewards, beta*(logProb-group[i].Reference[t]))
			}
			next++
		}
	}
	return nil
}

// startImplicit loads the second copy of the policy. With LoRA that is only another adapter.
func (c *collector) startImplicit(config ImplicitConfig, files model.Source, tuning model.Tuning, policyRate float64) (*loop.Auxiliary, error) {
	files.Beside = c.weights
	var err error
	if c.implicit, err = model.Load(c.weights.Device(), files, &tuning); err != nil {
		return nil, err
	}
	c.implicit.Recompute = c.weights.Recompute
	c.implicit.Temperature = c.weights.Temperature
	rate := config.ImplicitLR
	if rate == 0 {
		rate = 2 * policyRate
	}
	return &loop.Auxiliary{Name: "implicit", Model: c.implicit, Objective: loop.ImplicitReward(config.ImplicitBeta), LearningRate: rate}, nil
}
