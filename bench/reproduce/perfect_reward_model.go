package main

import (
	"context"
	"slices"
	"sync"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/task"
	"fullstep/prm"
)

// perfectRewardModel is the tasks' generator as a reward model: a step's reward is 1 until the first error, and 0 from there on.
type perfectRewardModel struct{}

// As many as any scale takes.
const (
	habitProblems      = 20000
	arithmeticProblems = 4000
)

var validSolutions = sync.OnceValues(func() (map[string]string, error) {
	byQuestion := map[string]string{}
	for _, problem := range task.Habit(problemSeed, habitProblems) {
		byQuestion[problem.Question] = problem.Valid
	}
	problems, err := task.Generate(problemSeed, arithmeticProblems, largestNumber)
	for _, problem := range problems {
		byQuestion[problem.Question] = problem.Solution
	}
	return byQuestion, err
})

func (perfectRewardModel) ID() string              { return "perfect" }
func (perfectRewardModel) ScoresSteps() bool       { return true }
func (perfectRewardModel) StepRule() data.StepRule { return data.AutoSteps }

func (perfectRewardModel) Score(_ context.Context, samples []data.Sample) ([][]float64, error) {
	byQuestion, err := validSolutions()
	if err != nil {
		return nil, err
	}
	return lists.MapErr(samples, func(sample data.Sample) ([]float64, error) {
		if sample.Row.Has("supporting") {
			return evidenceLabels(sample)
		}
		valid, known := byQuestion[sample.Prompt.UserText()]
		if !known {
			return nil, sample.Row.Errorf("the perfect reward model knows only the first %d problems of the habit task, and %d of the arithmetic one", habitProblems, arithmeticProblems)
		}
		return trueLabels(valid, sample.Response.Steps), nil
	})
}

// evidenceLabels is what "label --judge evidence" gives a trajectory.
func evidenceLabels(sample data.Sample) ([]float64, error) {
	rows, err := prm.LabelByEvidence([]data.Row{sample.Row})
	if err != nil {
		return nil, err
	}
	return data.ParseLabels(rows[0], len(sample.Response.Steps))
}

// trueLabels calls a step good until the first error.
func trueLabels(valid string, steps []string) []float64 {
	labels := slices.Repeat([]float64{1}, len(steps))
	if first := task.FirstError(valid, steps); first >= 0 {
		clear(labels[first:])
	}
	return labels
}
