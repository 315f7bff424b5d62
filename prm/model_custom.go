package prm

// A Scorer of the user's as a Model, so that every verb can take it.

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/policy"
)

func customModel(scorer Scorer) *Model {
	kind := outcomeKind()
	if scorer.ScoresSteps() {
		kind = stepKind()
	}
	return &Model{
		Name:        scorer.ID(),
		Kind:        kind,
		info:        policy.RewardInfo{Kind: kind.Name, Steps: scorer.StepRule()},
		fingerprint: policy.Fingerprint{"reward-model": scorer.ID()},
		custom:      scorer,
	}
}

// customLength is 0 of 0 for a scorer that has no context.
func (m *Model) customLength(sample data.Sample) (tokens, context int, err error) {
	if bounded, says := m.custom.(ContextLimited); says {
		return bounded.Length(sample)
	}
	return 0, 0, nil
}

// customScore goes through Score, which checks what the scorer gives.
func (m *Model) customScore(ctx context.Context, samples []data.Sample) ([][]float64, error) {
	scored := slices.Clone(samples)
	if err := Score(ctx, m.custom, scored); err != nil {
		return nil, err
	}
	if m.OnScored != nil {
		m.OnScored(len(scored))
	}
	return lists.Map(scored, func(s data.Sample) []float64 { return s.StepRewards }), nil
}
