package rl

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/seeds"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/prm"
)

// environment turns problems into rewarded roll-outs: the sample, verify and score of a step.
type environment struct {
	policy   *policy.Policy
	decoding policy.Decoding
	verifier grade.Verifier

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
	sampler := policy.Sampler{Policy: e.policy, Decoding: e.decoding, Verifier: e.verifier, Steps: prm.StepRuleOf(e.scorer)}
	samples, err := sampler.Sample(ctx, requests)
	if err != nil {
		return nil, err
	}
	if err := prm.Score(ctx, e.scorer, samples...); err != nil {
		return nil, err
	}
	groups := make([][]Rollout, len(samples))
	for i := range samples {
		for _, sample := range samples[i] {
			groups[i] = append(groups[i], e.reward(sample))
		}
	}
	return groups, nil
}

func (e environment) reward(sample data.Sample) Rollout {
	tokens := sample.Tokens
	rollout := Rollout{Sample: sample, Sequence: e.policy.Encoder.Sampled(tokens.Prompt, tokens.Response, tokens.End, sample.Response.Steps)}
	if e.scorer == nil {
		rollout.Episode = loss.Episode{Row: rollout.Sequence}.Whole(sample.Verdict.Reward)
		return rollout
	}
	answered := grade.FinalAnswer(e.verifier, sample.Response) != ""
	rollout.Episode = e.shape.Episode(rollout.Sequence, sample.StepRewards, answered, e.answerWeight*sample.Verdict.Reward)
	return rollout
}
