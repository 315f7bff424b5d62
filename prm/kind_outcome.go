package prm

// The outcome reward model: the step model's head, trained and read at the last step alone.

import (
	"context"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/policy"
)

func outcomeKind() Kind {
	return Kind{
		Name:    "outcome",
		Help:    "learns only whether a solution ends right",
		HasHead: true,
		datasets: func(d *Design, in TrainingInput) ([]Dataset, error) {
			return d.headDatasets(in, parseOutcome)
		},
		newReader: func(c *policy.Checkpoint) reader { return outcomeReader{headReader{c}} },
	}
}

// parseOutcome labels the last step: with the sample's verdict, or else with its own label.
func parseOutcome(row data.Row) (data.Sample, error) {
	sample, err := ParseRated(row)
	if err != nil {
		return sample, err
	}
	unlabelled := len(sample.StepLabels) - 1
	if !sample.Response.Finished && !row.Has("correct") {
		unlabelled++ // an unfinished solution's last label is not an outcome
	}
	for step := range unlabelled {
		sample.StepLabels[step] = math.NaN()
	}
	return sample, nil
}

// outcomeReader repeats the last step's reward at every step.
type outcomeReader struct{ headReader }

func (r outcomeReader) score(ctx context.Context, run inference, samples []data.Sample, encoded []data.Example) ([][]float64, error) {
	rewards, err := r.headReader.score(ctx, run, samples, encoded)
	for i, steps := range rewards {
		if len(steps) > 0 {
			rewards[i] = slices.Repeat(steps[len(steps)-1:], len(steps))
		}
	}
	return rewards, err
}
