package rl

import (
	"context"
	"maps"
	"slices"

	"fullstep/internal/lists"
	"fullstep/internal/seeds"
	"fullstep/internal/stats"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/train/loop"
)

// collector is the on-policy step. The optimizer's loop calls it for each batch of problems.
type collector struct {
	algorithm   Algorithm
	environment environment
	requests    []policy.Request // by a problem's Example.Index
	updates     Updates
	seed        uint64

	weights   *model.Model
	reference *model.Model // nil unless the algorithm needs one
	implicit  *model.Model // likewise
}

// Collect implements loop.Collector.
func (c *collector) Collect(ctx context.Context, step int, problems []loop.Example, microBatchTokens int) ([][]loop.Example, loop.Metrics, error) {
	needs := c.algorithm.Needs()

	// Sample, verify and score.
	groups, err := c.environment.rollOut(ctx, c.requestsOf(problems), seeds.Step(c.seed, step))
	if err != nil {
		return nil, nil, err
	}
	if needs.LogProbs {
		if err := c.addLogProbs(ctx, groups, microBatchTokens); err != nil {
			return nil, nil, err
		}
	}

	if needs.Implicit != nil {
		if err := c.addImplicitRewards(ctx, groups, microBatchTokens); err != nil {
			return nil, nil, err
		}
	}

	// Assign credit.
	examples, ownMetrics, err := c.algorithm.Credit(groups)
	if err != nil {
		return nil, nil, err
	}
	metrics := describe(groups)
	maps.Copy(metrics, ownMetrics)

	// Lay out the updates.
	miniBatches := lists.Split(examples, c.updates.MiniBatches)
	needsOld := needs.PolicyGradient && !c.updates.single()
	for _, batch := range miniBatches {
		if err := c.fillTargets(ctx, batch, needsOld, microBatchTokens); err != nil {
			return nil, nil, err
		}
	}
	return slices.Repeat(miniBatches, c.updates.Passes), metrics, nil
}

// Validate implements loop.Collector.
func (c *collector) Validate(ctx context.Context, problems []loop.Example) (loop.Metrics, error) {
	independent := c.environment
	independent.forking = Forking{}
	independent.maxSamples = 0
	groups, err := independent.rollOut(ctx, c.requestsOf(problems), seeds.Validation(c.seed))
	if err != nil {
		return nil, err
	}
	means := stats.NewMeans(countRollouts(groups))
	for _, rollout := range slices.Concat(groups...) {
		means.Add("reward", rollout.Reward())
		means.AddIf("accuracy", rollout.Correct())
	}
	return means.ByName, nil
}

func (c *collector) requestsOf(problems []loop.Example) []policy.Request {
	return lists.Map(problems, func(problem loop.Example) policy.Request { return c.requests[problem.Index] })
}

// fillTargets computes the reference's and the policy's log-probabilities, where a batch lacks them.
func (c *collector) fillTargets(ctx context.Context, batch []loop.Example, old bool, microBatchTokens int) error {
	if c.reference != nil && slices.ContainsFunc(batch, func(e loop.Example) bool { return e.Targets[0].Reference == nil }) {
		if err := loop.SetReference(ctx, c.reference, batch, microBatchTokens); err != nil {
			return err
		}
	}
	if old && slices.ContainsFunc(batch, func(e loop.Example) bool { return e.Targets[0].Old == nil }) {
		return loop.SetOld(ctx, c.weights, batch, microBatchTokens)
	}
	return nil
}

// addLogProbs takes the mini-batches that the updates will, if Credit keeps every roll-out. So the first
// ratio π/π_old is exactly 1, even in bf16.
func (c *collector) addLogProbs(ctx context.Context, groups [][]Rollout, microBatchTokens int) error {
	examples := lists.Map(slices.Concat(groups...), func(r Rollout) loop.Example { return r.Example(nil) })
	for _, batch := range lists.Split(examples, c.updates.MiniBatches) {
		if err := c.fillTargets(ctx, batch, true, microBatchTokens); err != nil {
			return err
		}
	}
	for _, group := range groups {
		for i := range group {
			targets := examples[0].Targets[0]
			examples = examples[1:]
			group[i].LogProbs = targets.Old
			group[i].Reference = targets.Reference
			group[i].Values = targets.OldValues
		}
	}
	return nil
}

// describe gives the figures that every algorithm logs, under TRL's names.
func describe(groups [][]Rollout) loop.Metrics {
	means := stats.NewMeans(countRollouts(groups))
	for _, rollout := range slices.Concat(groups...) {
		means.AddIf("accuracy", rollout.Correct())
		means.AddIf("completions/clipped_ratio", !rollout.Response.Finished)
		means.Add("completions/mean_length", float64(rollout.Length()))
		means.Add("completions/mean_steps", float64(len(rollout.Response.Steps)))
	}
	return means.ByName
}
