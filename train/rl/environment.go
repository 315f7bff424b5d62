package rl

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/ranks"
	"fullstep/internal/seeds"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/prm"
)

// environment turns problems into rewarded roll-outs: the sample, verify and score of a step.
type environment struct {
	policy     *policy.Policy
	decoding   policy.Decoding
	maxSamples int
	forking    Forking
	verifier   grade.Verifier

	scorer       prm.Scorer // without one, a roll-out's reward is the verifier's
	shape        loss.RewardShape
	answerWeight float64
}

// rollOut returns a group for each request.
func (e environment) rollOut(ctx context.Context, requests []policy.Request, seed uint64) ([][]Rollout, error) {
	requests = slices.Clone(requests)
	for i := range requests {
		requests[i].Seed = seeds.Problem(seed, i)
	}
	sampler := policy.Sampler{Policy: e.policy, Decoding: e.decoding, Verifier: onRankZero{e.verifier}, Steps: e.stepRule(), MaxSamples: e.maxSamples}
	samples, err := sampler.Sample(ctx, requests)
	if err != nil {
		return nil, err
	}
	if e.forking.Forks > 0 {
		if err := e.addBranches(ctx, requests, samples); err != nil {
			return nil, err
		}
		if err := grade.Verify(ctx, sampler.Verifier, samples...); err != nil {
			return nil, err
		}
	}
	if err := prm.Score(ctx, e.scorer, samples...); err != nil {
		return nil, err
	}
	groups := make([][]Rollout, len(samples))
	for i := range samples {
		for _, sample := range samples[i] {
			groups[i] = append(groups[i], e.reward(sample))
		}
		giveUnscoredTheMean(groups[i])
	}
	return groups, nil
}

// giveUnscoredTheMean leaves a roll-out that no reward applies to without an advantage, where 0 might be the best or the worst.
func giveUnscoredTheMean(group []Rollout) {
	mean := stats.Mean(lists.Map(lists.Filter(group, Rollout.scored), Rollout.Reward))
	for i, rollout := range group {
		if !rollout.scored() {
			group[i].Episode = rollout.Episode.Whole(mean)
		}
	}
}

// onRankZero gives every rank the same verdicts. They decide how many updates a step has, and a user's
// verifier may not give the same ones twice.
type onRankZero struct{ grade.Verifier }

// Unwrap is for grade.IsRewards.
func (v onRankZero) Unwrap() grade.Verifier { return v.Verifier }

func (v onRankZero) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	verifies := ranks.IsRankZero()
	verdicts, err := ranks.Gather(func() ([]data.Verdict, error) {
		if !verifies {
			return nil, nil
		}
		return v.Verifier.Verify(ctx, samples)
	})
	if err != nil {
		return nil, err
	}
	return verdicts[0], nil
}

func (e environment) stepRule() data.StepRule { return prm.StepRuleOf(e.scorer) }

func (e environment) sequence(sample data.Sample) data.Sequence {
	tokens := sample.Tokens
	return e.policy.Encoder.Sampled(tokens.Prompt, tokens.Response, tokens.End, sample.Response.Steps)
}

func (e environment) reward(sample data.Sample) Rollout {
	rollout := Rollout{Sample: sample, Sequence: e.sequence(sample), MaxLength: e.decoding.MaxNewTokens}
	verdict := sample.Verdict
	switch {
	case e.scorer != nil:
		answered := grade.FinalAnswer(e.verifier, sample.Response) != ""
		rollout.Episode = e.shape.Episode(rollout.Sequence, sample.StepRewards, answered, e.answerWeight*verdict.Total())
	case len(verdict.StepRewards) > 0:
		rollout.StepRewards = verdict.StepRewards
		rollout.Episode = loss.StepScores.Episode(rollout.Sequence, verdict.StepRewards, true, verdict.Reward)
	default:
		rollout.unscored = verdict.Unscored
		rollout.Episode = loss.Episode{Row: rollout.Sequence}.Whole(verdict.Reward)
	}
	return rollout
}
