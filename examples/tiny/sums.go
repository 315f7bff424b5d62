package tiny

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fullstep/data"
	"fullstep/policy"
	"fullstep/train/trainer"
)

// Sums writes 64 small sums into dir, and trains a model from scratch until it gets some of them right.
// It returns what to pass as --model and as --data.
func Sums(ctx context.Context, dir string) (model, problems string, err error) {
	var rows strings.Builder
	for i := range 64 {
		a, b, c := i/16, i/4%4, i%4
		fmt.Fprintf(&rows, `{"question": "%d+%d+%d?", "solution": "Step 1: %d\nStep 2: %d\nThe answer is: %[5]d", "answer": %[5]d}`+"\n", a, b, c, a+b, a+b+c)
	}
	problems = filepath.Join(dir, "sums.jsonl")
	if err := os.WriteFile(problems, []byte(rows.String()), 0o644); err != nil {
		return "", "", err
	}
	configFile := filepath.Join(dir, "tiny.json")
	if err := os.WriteFile(configFile, []byte(strings.Replace(config, "272", "320", 1)), 0o644); err != nil {
		return "", "", err
	}

	machine := policy.DefaultMachine()
	defer machine.Close()
	sft := trainer.DefaultSFT()
	sft.Config.Source.Model = configFile
	sft.Config.Source.PromptTemplate = "{question}"
	sft.Config.Input.Data = problems
	sft.Config.Out = filepath.Join(dir, "sft")
	sft.Config.Schedule = trainer.Schedule{LR: 0.01, BatchSize: 16, MaxSteps: 90}
	return sft.Config.Out, problems, sft.Run(ctx, machine)
}

// Metric reads one figure of every logged step from a training folder.
func Metric(dir, name string) ([]float64, error) {
	rows, err := data.ReadRows(filepath.Join(dir, "metrics.jsonl"), 0)
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(rows))
	for i, row := range rows {
		if err := row.Get(name, &values[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}
