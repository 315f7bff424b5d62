package prm

import (
	"context"
	"fmt"

	"fullstep/data"
)

// Scorer gives the steps of a solution their rewards. It never reads the gold answer.
type Scorer interface {
	// Score returns a reward from 0 to 1 for each step of each sample, or nil for a sample that it cannot read.
	Score(ctx context.Context, samples []data.Sample) ([][]float64, error)

	// ScoresSteps is false for an outcome model, whose one reward stands at every step.
	ScoresSteps() bool

	// StepRule is how solutions are to be cut into steps for it.
	StepRule() data.StepRule

	// ID is recorded with the results. Stored work is reused only under the same ID.
	ID() string
}

// Comparer is a pairwise reward model: it says which of two solutions is better, but scores neither.
type Comparer interface {
	// Compare takes each problem's comparisons, and judges every one in both orders.
	Compare(ctx context.Context, byProblem [][]data.Comparison) ([]Compared, error)
}

// Compared is what a Comparer made of one problem's comparisons.
type Compared struct {
	Probabilities []float64 // that each first solution is the better
	TokensRead    int
}

// ContextLimited is a Scorer or a Comparer with a context. A search counts the tokens that it reads, and
// keeps from it the solutions that would not fit.
type ContextLimited interface {
	Length(sample data.Sample) (tokens, context int, err error)
}

// StepRuleOf is the scorer's rule, or the usual one if the scorer is nil.
func StepRuleOf(scorer Scorer) data.StepRule {
	if scorer == nil {
		return data.AutoSteps
	}
	return scorer.StepRule()
}

// Score sets the samples' StepRewards, with one call to the scorer. A nil scorer leaves them as they are.
func Score(ctx context.Context, scorer Scorer, groups ...[]data.Sample) error {
	if scorer == nil {
		return nil
	}
	var all []data.Sample
	for _, group := range groups {
		all = append(all, group...)
	}
	rewards, err := scorer.Score(ctx, all)
	if err != nil {
		return err
	}
	if len(rewards) != len(all) {
		return fmt.Errorf("the scorer %s scored %d of %d samples; have it give a list for each", scorer.ID(), len(rewards), len(all))
	}
	for _, group := range groups {
		for i := range group {
			if count := len(rewards[0]); count > 0 && count != max(1, len(group[i].Response.Steps)) {
				return group[i].Row.Errorf("the scorer %s gave %d rewards for %d steps; have it give one for each", scorer.ID(), count, len(group[i].Response.Steps))
			}
			group[i].StepRewards = rewards[0]
			rewards = rewards[1:]
		}
	}
	return nil
}
