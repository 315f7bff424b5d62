package loop

import (
	"context"

	"fullstep/model"
)

// Metrics is figures to be logged, by name.
type Metrics map[string]float64

// Collector makes training on-policy. Train's examples are then problems, whose one row is a prompt,
// and at each step the collector turns a batch of them into examples from the policy as it is.
// Package rl has the one that the command uses.
type Collector interface {
	// Collect returns the examples for each of the step's updates; with none, the step is only logged.
	// To make a resumed run exact, its random numbers must depend on the step alone.
	Collect(ctx context.Context, step int, problems []Example, microBatchTokens int) (updates [][]Example, observed Metrics, err error)

	// Validate measures the policy on held-out problems. The best weights are those with the highest "reward".
	Validate(ctx context.Context, problems []Example) (Metrics, error)
}

// SetReference sets the Reference targets of a batch to a model's log-probabilities. It packs the batch
// into the same prefix trees as an update does, so equal weights give equal numbers even in bf16.
func SetReference(ctx context.Context, m *model.Model, batch []Example, microBatchTokens int) error {
	return setTargets(ctx, m, batch, microBatchTokens, func(t *Targets, o model.Output) { t.Reference = o.LogProbs })
}

// SetOld is SetReference for the Old and OldValues targets, so the first ratio π/π_old is exactly 1.
func SetOld(ctx context.Context, m *model.Model, batch []Example, microBatchTokens int) error {
	return setTargets(ctx, m, batch, microBatchTokens, func(t *Targets, o model.Output) {
		t.Old = o.LogProbs
		t.OldValues = o.Values
	})
}

func setTargets(ctx context.Context, m *model.Model, batch []Example, microBatchTokens int, set func(*Targets, model.Output)) error {
	run := withGradient(batch)
	outputs, err := m.EvaluateAll(ctx, rowsOf(pick(batch, run)), microBatchTokens, nil)
	for i := range outputs {
		for side, output := range outputs[i] {
			set(&batch[run[i]].Targets[side], output)
		}
	}
	return err
}
