package solve

// The strategies that select among independent samples.

import (
	"context"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/seeds"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/search"
)

var (
	greedy       = Strategy{Name: "greedy", Help: "one solution of the likeliest tokens", find: selectAmongSamples, pick: search.Pool.Vote, greedy: true, generates: true}
	vote         = Strategy{Name: "vote", Help: "the commonest answer", find: selectAmongSamples, pick: search.Pool.Vote, stopsEarly: true}
	bestOfN      = Strategy{Name: "best-of-n", Help: "the best-scored solution", find: selectAmongSamples, pick: search.Pool.Best, needsScores: true}
	weightedVote = Strategy{Name: "weighted-vote", Help: "the answer whose scores add up to most", find: selectAmongSamples, pick: search.Pool.WeightedVote, needsScores: true}
)

func selectAmongSamples(ctx context.Context, b *batch) ([]result, error) {
	groups, err := b.sample(ctx)
	if err == nil && grade.IsRewards(b.solver.Verifier) { // for the keys that they vote for
		err = b.verify(ctx, groups)
	}
	return lists.Map(groups, b.solver.selectAmong), err
}

func (s *Solver) selectAmong(samples []data.Sample) result {
	return result{candidates: samples, selected: samples[s.strategy.pick(s.pool(samples))], cost: costOf(samples)}
}

// sample gives each problem's independent samples, scored if there is a scorer.
func (b *batch) sample(ctx context.Context) ([][]data.Sample, error) {
	s := b.solver
	if s.Policy == nil {
		defer b.onSolutions(len(b.given))
		return b.given, prm.Score(ctx, s.Scorer, b.given...)
	}
	decoding := s.Config.Decoding
	decoding.OnSample = func() { b.onSolutions(1) }
	groups, err := s.Policy.GenerateAdaptively(ctx, b.requests, decoding, func(groups [][]data.Sample) ([]int, error) {
		return lists.Map(groups, s.votesWanted), nil
	})
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		s.split(group)
	}
	return groups, prm.Score(ctx, s.Scorer, groups...)
}

// votesWanted is the fewest further samples that could settle a vote.
func (s *Solver) votesWanted(samples []data.Sample) int {
	most := s.Config.Decoding.Samples
	if s.Config.VoteConfidence == 0 {
		return most
	}
	return s.pool(samples).Undecided(most, s.Config.VoteConfidence)
}

// sampleAsManyTokens generates independent samples of each problem until they have as many tokens as its search generated.
func (b *batch) sampleAsManyTokens(ctx context.Context, searches []result) ([][]data.Sample, error) {
	s := b.solver
	groups := make([][]data.Sample, len(searches))
	spent := make([]int, len(searches))
	needsMore := func(i int) bool { return groups[i] == nil || spent[i] < *searches[i].cost.Tokens }
	for round := 0; ; round++ {
		var requests []policy.Request
		var owners []int
		for i, request := range b.requests {
			if !needsMore(i) {
				continue
			}
			typical := s.Config.Decoding.MaxNewTokens
			if groups[i] != nil {
				typical = spent[i] / len(groups[i])
			}
			request.Samples = max(1, (*searches[i].cost.Tokens-spent[i]+typical-1)/typical)
			request.Seed = seeds.Prompt(seeds.Baseline(s.Config.Seed, round), request.IDs)
			requests = append(requests, request)
			owners = append(owners, i)
		}
		if requests == nil {
			return groups, prm.Score(ctx, s.Scorer, groups...)
		}
		fresh, err := s.Policy.Generate(ctx, requests, s.Config.Decoding)
		if err != nil {
			return nil, err
		}
		for n, i := range owners {
			s.split(fresh[n])
			for _, sample := range fresh[n] {
				if needsMore(i) {
					groups[i] = append(groups[i], sample)
					spent[i] += max(1, sample.Tokens.Count)
				}
			}
		}
	}
}
