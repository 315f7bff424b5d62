package loop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/checkpoints"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/model"
)

// stepsPerReferenceFile bounds the work that an interruption of the reference pass loses.
const stepsPerReferenceFile = 64

// FillReference sets the Reference targets of the examples that Train will visit to m's
// log-probabilities. Call it before Train, while m is still the model that training starts from:
// then no second model is ever in memory. Results are kept under dir, and a later call reads them.
//
// It takes the same trees as the first epoch, so the first loss is exactly ln 2 even in bf16.
func FillReference(ctx context.Context, m *model.Model, examples []Example, settings Settings, dir string) error {
	if err := settings.check(examples); err != nil {
		return err
	}
	p := newPlan(examples, settings)
	steps := min(p.steps, p.stepsPerEpoch)
	bar := progress.Start("reference", "batches", steps)
	defer bar.Done()
	for first := 0; first < steps; first += stepsPerReferenceFile {
		var batches [][]Example
		for step := first; step < min(steps, first+stepsPerReferenceFile); step++ {
			batches = append(batches, p.batch(step))
		}
		path := filepath.Join(dir, "reference", fmt.Sprintf("from-step-%d.safetensors", first))
		if _, err := os.Stat(path); err == nil {
			if err := readReference(path, batches); err != nil {
				return input.Errorf("%w; delete %s and it will be computed again", err, path)
			}
			bar.Skip(len(batches))
			continue
		}
		for _, batch := range batches {
			if err := SetReference(ctx, m, batch, p.MicroBatchTokens); err != nil {
				return err
			}
			bar.Add(1)
		}
		if err := ranks.OnRankZero(func() error { return writeReference(path, batches) }); err != nil {
			return err
		}
	}
	return nil
}

// FillHeldOutReference is FillReference for the held-out examples, which are too few to be worth storing.
func FillHeldOutReference(ctx context.Context, m *model.Model, settings Settings) error {
	return SetReference(ctx, m, settings.HeldOut, settings.MicroBatchTokens)
}

// eachRow visits the batches' rows in the order of a reference file, with their counts of trained tokens.
func eachRow(batches [][]Example, visit func(targets *Targets, tokens int)) {
	for _, batch := range batches {
		for _, example := range batch {
			for side, row := range example.Rows {
				visit(&example.Targets[side], len(row.IDs)-row.Start)
			}
		}
	}
}

func writeReference(path string, batches [][]Example) error {
	var values []float64
	eachRow(batches, func(targets *Targets, _ int) { values = append(values, targets.Reference...) })
	tensor := checkpoints.FromFloats(checkpoints.F32, values, len(values))
	return checkpoints.Write(path, []checkpoints.Entry{{Name: "log_probs", DType: tensor.DType, Shape: tensor.Shape,
		Load: func() (checkpoints.Tensor, error) { return tensor, nil }}})
}

func readReference(path string, batches [][]Example) error {
	file, err := checkpoints.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // only read from
	tensor, err := file.Read("log_probs")
	if err != nil {
		return err
	}
	values := tensor.Floats()
	wanted := 0
	eachRow(batches, func(_ *Targets, tokens int) { wanted += tokens })
	if wanted != len(values) {
		return fmt.Errorf("%d reference log-probabilities are stored where the rows have %d tokens", len(values), wanted)
	}
	eachRow(batches, func(targets *Targets, tokens int) {
		targets.Reference = values[:tokens]
		values = values[tokens:]
	})
	return nil
}
