package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"fullstep/data"
	"fullstep/internal/task"
)

const samples = 8

// trial is one seed's work. Its methods name the steps that arms share, and each is run once.
type trial struct {
	*lab
	problems *problems
	seed     int
	policy   artifact
	start    training // the SFT model's own figures
	prefix   string   // of its steps' names
}

func (t trial) do(name string, arguments ...any) artifact { return t.step(t.prefix+name, arguments...) }

func (t trial) withSeed(seed int) trial {
	t.seed = seed
	t.prefix = fmt.Sprintf("seed-%d/", seed)
	return t
}

func (t trial) seeded() string { return fmt.Sprint("--seed ", t.seed) }

func (t trial) solutions(name, flags string) artifact {
	return t.do(name, "sample --model", t.policy, "--data", t.problems.sampled, "--samples", samples, t.decoding, t.seeded(), flags)
}

func (t trial) plainSolutions() artifact { return t.solutions("solutions", "") }

// labels are of the kind "outcome", "rollout", "bisect", or the generator's own: "true", firstErrorLabels or redoneLabels.
func (t trial) labels(kind string, solutions artifact) artifact {
	name := filepath.Base(solutions.path) + "-" + kind
	switch kind {
	case "outcome":
		return t.do(name, "label --data", solutions)
	case firstErrorLabels, redoneLabels:
		return t.write(t.prefix+name, t.labelToFirstError(t.rows(solutions.path), kind == redoneLabels), solutions)
	case "true":
		rows := t.rows(solutions.path)
		for i, labels := range t.truth(rows) {
			rows[i] = rows[i].With("labels", labels)
		}
		return t.write(t.prefix+name, rows, solutions)
	}
	return t.do(name, "label --samples 4 --method", kind, "--model", t.policy, "--data", solutions, t.decoding, t.seeded())
}

func (t trial) truth(rows []data.Row) (labels [][]float64) {
	for _, row := range rows {
		var s struct {
			Solution    string
			Valid       string `json:"valid_solution"` // where the reference solution has slips
			Completions []string
		}
		t.fail(row.Decode(&s))
		labels = append(labels, trueLabels(cmp.Or(s.Valid, s.Solution), s.Completions))
	}
	return labels
}

// Kinds of true label that stop at the first error. With the second, a step's rationale is that step done right.
const (
	firstErrorLabels = "first-error"
	redoneLabels     = "redone"
)

func (t trial) labelToFirstError(rows []data.Row, redone bool) []data.Row {
	for i, truth := range t.truth(rows) {
		var valid string
		t.fail(rows[i].Get("valid_solution", &valid))
		validSteps := strings.Split(valid, "\n")
		labels := make([]*float64, len(truth))
		rationales := make([]string, len(truth))
		for step := 0; step < len(truth) && (step == 0 || truth[step-1] == 1); step++ {
			labels[step] = &truth[step]
			if redone && step < len(validSteps) {
				rationales[step] = task.WithoutWording(validSteps[step])
			}
		}
		rows[i] = rows[i].With("labels", labels).With("rationales", rationales)
	}
	return rows
}

// perfect names the perfect reward model.
func (trial) perfect() artifact { return artifact{path: perfectRewardModel{}.ID()} }

// learned is a step reward model of roll-out labels. All seeds share the first one's.
func (t trial) learned() artifact { return t.withSeed(0).rewardModel("rollout").free() }

func (t trial) rewardModel(kind string) artifact {
	return t.do("prm-"+kind, "prm --model", t.policy, "--data", t.labels(kind, t.plainSolutions()), "--lr", t.prmRate, "--batch-size", t.prmBatch, t.stepModel, t.tuning(), t.seeded())
}
