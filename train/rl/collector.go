package rl

import (
	"context"
	"maps"
	"slices"

	"fullstep/internal/lists"
	"fullstep/internal/seeds"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/train/loop"
)

// collector is the on-policy step. The optimizer's loop calls it for each batch of problems.
type collector struct {
	algorithm   Algorithm
	environment environment
	requests    []policy.Request // by a problem's Example.Index
	training    int              // how many of those are for training; they come first
	updates     Updates
	seed        uint64

	weights   *model.Model
	reference *model.Model // nil unless the algorithm needs one
	implicit  *model.Model // likewise

	completions *completionLog // may be nil
	monitor     monitor
}

// Collect implements loop.Collector.
func (c *collector) Collect(ctx context.Context, step int, problems []loop.Example, microBatchTokens int) ([][]loop.Example, loop.Metrics, error) {
	needs := c.algorithm.Needs()

	// Sample, verify and score.
	groups, err := c.environment.rollOut(ctx, c.requestsOf(problems), seeds.Step(c.seed, step))
	if err != nil {
		return nil, nil, err
	}
	metrics := describe(groups)
	if err := c.completions.add(step, groups); err != nil {
		return nil, nil, err
	}
	sampled := groups
	if needs.Resamples > 0 {
		if groups, err = c.resample(ctx, step, groups, metrics); err != nil {
			return nil, nil, err
		}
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
	maps.Copy(metrics, ownMetrics)
	if needs.Resamples > 0 { // the groups that were kept say nothing of the policy
		maps.Copy(metrics, describeRewards(sampled))
	}
	c.monitor.observe(step, metrics, hasSignal(examples))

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
	metrics := describe(groups)
	metrics["reward"] = meanReward(groups)
	return metrics, nil
}

// resample is DAPO's dynamic sampling (arXiv 2503.14476). It replaces the groups whose rewards are all alike
// with groups of other problems, which it chooses at random.
func (c *collector) resample(ctx context.Context, step int, groups [][]Rollout, metrics loop.Metrics) ([][]Rollout, error) {
	wanted := len(groups)
	sampled := wanted
	kept := lists.Filter(groups, rewardsDiffer)
	for round := 1; round <= c.algorithm.Needs().Resamples && len(kept) < wanted; round++ {
		seed := seeds.Resample(seeds.Step(c.seed, step), round)
		// Enough to fill the batch at the rate seen so far, but no more than a batch.
		count := min(wanted, c.training, ((wanted-len(kept))*sampled+len(kept))/(len(kept)+1))
		requests := lists.Map(seeds.Order(seed, c.training)[:count], func(i int) policy.Request { return c.requests[i] })
		further, err := c.environment.rollOut(ctx, requests, seed)
		if err != nil {
			return nil, err
		}
		sampled += count
		kept = append(kept, lists.Filter(further, rewardsDiffer)...)
	}
	kept = kept[:min(wanted, len(kept))]
	metrics["groups/sampled"] = float64(sampled)
	metrics["groups/kept"] = float64(len(kept))
	return kept, nil
}

func (c *collector) requestsOf(problems []loop.Example) []policy.Request {
	return lists.Map(problems, func(problem loop.Example) policy.Request { return c.requests[problem.Index] })
}

// fillTargets computes the reference's and the policy's log-probabilities, where a batch lacks them.
func (c *collector) fillTargets(ctx context.Context, batch []loop.Example, old bool, microBatchTokens int) error {
	if c.reference != nil && slices.ContainsFunc(batch, func(e loop.Example) bool { return e.Targets[0].Reference == nil && !e.NoGradient }) {
		if err := loop.SetReference(ctx, c.reference, batch, microBatchTokens); err != nil {
			return err
		}
	}
	if old && slices.ContainsFunc(batch, func(e loop.Example) bool { return e.Targets[0].Old == nil && !e.NoGradient }) {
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
