package prm

import (
	"context"
	"fmt"
	"slices"

	"fullstep/data"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
)

// Prepare cuts samples from a file into the model's steps, and warns by place of those that it will
// be unable to read. It loads no weights, so a bad row is found before any work is done.
func (m *Model) Prepare(samples []data.Sample) error {
	var tooLong skipped.Rows
	cutOtherwise := 0
	for i := range samples {
		sample := &samples[i]
		ownCut := sample.Response.Resplit(m.StepRule())
		if !sample.Row.Has("labels") { // those were counted by the usual rule
			sample.Solution = sample.SplitBy(m.StepRule())
		}
		if !slices.Equal(sample.Response.Steps, ownCut.Steps) {
			cutOtherwise++
		}
		tokens, context, err := m.Length(*sample)
		if err != nil {
			return err
		}
		if tokens > context {
			tooLong.Add(sample.Row, fmt.Sprintf(`longer than the reward model's context of %d tokens, whose "step_rewards" is null`, context))
		}
	}
	if err := tooLong.Report(len(samples)); err != nil {
		return err
	}
	trainedHere := m.custom == nil && m.folds[0].Reward != nil
	if 2*cutOtherwise > len(samples) && trainedHere && m.ScoresSteps() {
		progress.Warnf("the reward model was trained on steps cut by --steps %s, and %d of %d rows come with other steps of their own, which are kept",
			m.StepRule(), cutOtherwise, len(samples))
	}
	return nil
}

// ScoreRows adds "step_rewards" to the rows of samples that Prepare has seen. It is null where a sample is
// longer than the context, since a step that was never read must not pass for a good one.
func (m *Model) ScoreRows(ctx context.Context, samples []data.Sample) ([]data.Row, error) {
	rewards, err := m.Score(ctx, samples)
	if err != nil {
		return nil, err
	}
	m.tooLong = 0 // Prepare has warned of them
	var rows []data.Row
	for i, sample := range samples {
		rows = append(rows, sample.StepsRow().With("step_rewards", rewards[i]))
	}
	return rows, nil
}
