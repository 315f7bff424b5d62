package main

import (
	"context"
	"slices"
	"sync"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/task"
)

// perfectJudge is the habit task's generator as a reward model: a step's reward is 1 until the first error, and 0 from there on.
type perfectJudge struct{}

const habitProblems = 19500 // as many as any scale takes

var validSolutions = sync.OnceValue(func() map[string]string {
	byQuestion := map[string]string{}
	for _, problem := range task.Habit(problemSeed, habitProblems) {
		byQuestion[problem.Question] = problem.Valid
	}
	return byQuestion
})

func (perfectJudge) ID() string              { return "perfect" }
func (perfectJudge) ScoresSteps() bool       { return true }
func (perfectJudge) StepRule() data.StepRule { return data.AutoSteps }

func (perfectJudge) Score(_ context.Context, samples []data.Sample) ([][]float64, error) {
	return lists.MapErr(samples, func(sample data.Sample) ([]float64, error) {
		valid, known := validSolutions()[sample.Prompt.UserText()]
		if !known {
			return nil, sample.Row.Errorf("the perfect judge knows only the first %d problems of the habit task", habitProblems)
		}
		return trueLabels(valid, sample.Response.Steps), nil
	})
}

// trueLabels calls a step good until the first error.
func trueLabels(valid string, steps []string) []float64 {
	labels := slices.Repeat([]float64{1}, len(steps))
	if first := task.FirstError(valid, steps); first >= 0 {
		clear(labels[first:])
	}
	return labels
}
