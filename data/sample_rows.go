package data

import (
	"cmp"
	"slices"

	"fullstep/internal/stored"
)

// The columns that a sample adds to its problem's row.
var (
	responseColumns    = []string{"completion", "completions", "finish_reason"}
	measurementColumns = []string{"messages", "correct", "labels", "step_rewards", stored.TokensColumn, stored.RolloutsColumn}
	originColumns      = []string{stored.FallbackColumn, stored.SearchColumn, stored.TreeColumn, stored.TrajectoryColumn, stored.RationalesColumn}

	// A problem may have columns of these names too, so they go only with a solution.
	findingColumns = []string{"labelled_by", "f1", "final_answer", "sources"}
)

// WithoutFindings drops what earlier verbs found of the row's solution, such as its final answer, if it has a solution.
func (r Row) WithoutFindings() Row {
	if r.firstOf("completion", "completions") == "" {
		return r
	}
	return r.Without(findingColumns...)
}

// CompletionRow is the problem's row with this response, in place of any earlier sample's columns.
func (s Solution) CompletionRow() Row {
	row := s.Row.WithoutFindings().withoutReward().Without(slices.Concat(measurementColumns, originColumns)...)
	if s.Prompt.Messages != nil && !row.Has("prompt") {
		row = row.With("prompt", s.Prompt.Messages)
	}
	if !row.Has("problem_id") {
		row = row.With("problem_id", s.Prompt.ID())
	}
	steps := s.Response.Steps
	if len(steps) == 0 {
		steps = []string{""}
	}
	return row.With("completion", s.Response.Text()).With("completions", steps).With("finish_reason", s.Response.FinishReason())
}

// VerifiedRow is CompletionRow with the sample's length and verdict, as the verb sample writes it.
func (s Sample) VerifiedRow() Row {
	row := s.CompletionRow()
	if s.Tokens != nil {
		row = row.With(stored.TokensColumn, s.Tokens.Count)
	}
	row = row.WithVerdict(*cmp.Or(s.Verdict, &Verdict{}))
	if s.Fallback {
		row = row.With(stored.FallbackColumn, true)
	}
	return row
}

// PromptRow is the row without its response and what was measured of it. Pairs are built on it.
func (s Solution) PromptRow() Row {
	row := s.Row.WithoutFindings().withoutReward().Without(slices.Concat(responseColumns, measurementColumns)...)
	if s.Row.HasReward() {
		row = row.Without("reward")
	}
	if s.Prompt.Messages != nil {
		return row.With("prompt", s.Prompt.Messages)
	}
	if s.Prompt.Question == "" {
		return row
	}
	row = row.With("prompt", s.Prompt.Question)
	if !row.Has("problem_id") {
		row = row.With("problem_id", s.Prompt.ID())
	}
	return row
}

// StepsRow is the row with the steps written down, so that a list with one value a step keeps its meaning.
func (s Solution) StepsRow() Row {
	if s.Row.Has("completions") {
		return s.Row
	}
	return s.Row.With("completions", s.Response.Steps)
}

// SplitBy cuts the response into steps by a rule, unless its row gives its own.
func (s Solution) SplitBy(rule StepRule) Solution {
	if !s.Row.Has("completions") {
		s.Response = s.Response.Resplit(rule)
	}
	return s
}
