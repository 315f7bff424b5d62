package prm

// Labels that come with rationales, for a generative reward model to learn from.

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/rag"
)

func rulingsRow(sample data.Sample, rulings []Ruling, labelledBy string) data.Row {
	labels := make([]*bool, len(rulings))
	rationales := make([]string, len(rulings))
	for i, ruling := range rulings {
		labels[i] = ruling.Good
		rationales[i] = ruling.Rationale
	}
	row := sample.StepsRow().Without(stored.RolloutsColumn)
	return row.With("labels", labels).With(stored.RationalesColumn, rationales).With("labelled_by", labelledBy)
}

// LabelByEvidence labels the steps of the rows' trajectories by their questions' supporting facts.
func LabelByEvidence(rows []data.Row) ([]data.Row, error) {
	var labelled []data.Row
	var leftOut skipped.Rows
	for _, row := range rows {
		trajectory, err := rag.ParseTrajectory(row)
		if err != nil {
			return nil, err
		}
		question, err := rag.ParseQuestion(row)
		if err != nil {
			return nil, err
		}
		if question.Facts == nil || question.Golds == nil {
			leftOut.Add(row, rag.NoFacts+", or without an answer")
			continue
		}
		var rulings []Ruling
		for _, verdict := range question.Judge(trajectory) {
			rulings = append(rulings, Ruling{Good: &verdict.Good, Rationale: verdict.Rationale})
		}
		labelled = append(labelled, rulingsRow(question.TrajectorySample(trajectory), rulings, "supporting facts"))
	}
	return labelled, leftOut.Report(len(rows))
}

// LabelByTeacher has an LLM judge label every step. It asks again while any step lacks a verdict, and
// leaves a null where none comes.
func LabelByTeacher(ctx context.Context, teacher *policy.Teacher, samples []data.Sample, seed uint64) ([]data.Row, error) {
	queries := make([]policy.Query, len(samples))
	rulings := make([][]Ruling, len(samples))
	for i, sample := range samples {
		rubric := ReasoningRubric
		if rag.HasTrajectory(sample.Row) {
			rubric = SearchRubric
		}
		queries[i] = policy.Query{Row: sample.Row, Text: TeacherBrief(rubric, sample.Prompt.String(), sample.Answer, sample.Response.Steps)}
		rulings[i] = make([]Ruling, len(sample.Response.Steps))
	}
	err := teacher.Ask(ctx, queries, seed, func(i int, reply string) bool {
		for step, ruling := range ReadRulings(reply, len(rulings[i])) {
			if rulings[i][step].Good == nil {
				rulings[i][step] = ruling
			}
		}
		return !slices.ContainsFunc(rulings[i], func(r Ruling) bool { return r.Good == nil })
	})
	if err != nil {
		return nil, err
	}
	var rows []data.Row
	for i, sample := range samples {
		rows = append(rows, rulingsRow(sample, rulings[i], "model"))
	}
	return rows, nil
}
