package recipe

import (
	"context"
	_ "embed" // for the demo's settings
	"io"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/task"
	"fullstep/train/internal/stage"
)

var (
	//go:embed demo/smollm2.yaml
	pretrainedSettings []byte
	//go:embed demo/math-shepherd.yaml
	shepherdSettings []byte
	//go:embed demo/tiny.yaml
	tinySettings []byte
	//go:embed demo/tiny.json
	tinyModel []byte
)

// DemoSettings is the demo's defaults, in the form that --config reads. Later ones outrank earlier ones.
func DemoSettings(tiny bool, recipe string) [][]byte {
	switch {
	case tiny:
		return [][]byte{tinySettings}
	case recipe == mathShepherd:
		return [][]byte{pretrainedSettings, shepherdSettings}
	}
	return [][]byte{pretrainedSettings}
}

// Demo is Run on generated word problems.
type Demo struct {
	Tiny     bool `help:"Train a model of under a million weights from scratch. It needs no download of weights, and tests on enough problems to show small gains."`
	Problems int  `min:"3" placeholder:"N" help:"How many problems to generate."`
	Largest  int  `min:"4" placeholder:"N" help:"The largest number that a problem states."`
	Settings Run  `embed:""`
}

// Run writes the task into the run's folder, and runs the recipe on it.
func (d Demo) Run(ctx context.Context, machine *stage.Machine) error {
	run := d.Settings
	if run.Data != "" {
		return input.Errorf("demo makes its own problems; to train on %s, use run", run.Data)
	}
	const taskSeed = 1 // fixed, so that runs with different seeds meet the same test
	problems, err := task.Generate(taskSeed, d.Problems, d.Largest)
	if err != nil {
		return input.Errorf("%w; raise --largest or lower --problems", err)
	}
	var rows []data.Row
	for _, problem := range problems {
		rows = append(rows, data.NewRow().With("question", problem.Question).With("solution", problem.Solution).With("answer", problem.Answer))
	}
	run.Data = filepath.Join(run.Out, "demo", "problems.jsonl")
	if err := stage.WriteRows(run.Data, rows); err != nil {
		return err
	}
	if run.Model == "" {
		run.Model = filepath.Join(run.Out, "demo", "tiny.json")
		err := disk.WriteFile(run.Model, func(w io.Writer) error {
			_, err := w.Write(tinyModel)
			return err
		})
		if err != nil {
			return err
		}
	}
	return run.Run(ctx, machine)
}
