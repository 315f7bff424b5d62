package stage

import (
	"context"
	"io"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/prm"
)

// StepEvaluation is how well a reward model finds the errors that a file's labels mark.
type StepEvaluation struct {
	Solutions      int `json:"solutions"`
	Unread         int `json:"unread"` // longer than the model's context; each counts as a miss
	SeenInTraining int `json:"seen_in_training"`
	prm.ErrorReport
	Tuned prm.ErrorReport `json:"at_best_threshold"` // which is chosen on these rows, and so flatters
	Steps prm.StepReport  `json:"steps"`
}

// ChecksSteps reports whether the flags ask to measure a reward model alone: they name one, and
// nothing that gives solutions but --data.
func (s Eval) ChecksSteps() bool {
	return s.RewardModel != "" && s.Data != "" && s.Model+s.Adapter+s.Candidates == ""
}

// CheckSteps measures a reward model on labelled solutions, such as ProcessBench's. With --out it
// also writes them with their rewards.
func (s Eval) CheckSteps(ctx context.Context, machine *Machine) (e StepEvaluation, err error) {
	if s.Against != "" {
		return e, input.Errorf("--against compares answers, and with no policy eval measures a reward model; leave it out")
	}
	judge, err := s.open(ctx, machine, s.MicroBatchTokens)
	if err != nil {
		return e, err
	}
	defer judge.close()
	quiet := *machine
	quiet.Stdout = io.Discard // standard output is for the summary
	var judged []prm.Judged
	var problems []data.Problem
	rows, err := Score{s.Judging, s.another(s.Data, s.Limit), s.Output, s.Batching}.write(ctx, &quiet, judge, func(row data.Row) (data.Solution, error) {
		if !row.Has("labels") {
			return data.Solution{}, row.Errorf(`with no policy, eval checks the reward model against steps' "labels", and this row has none; to solve problems, pass --model`)
		}
		l, err := parseLabelled(row)
		judged, problems = append(judged, prm.Judged{Labels: l.labels}), append(problems, data.Problem{Row: row, Prompt: l.Prompt})
		return l.Solution, err
	})
	if err != nil {
		return e, err
	}
	for i, row := range rows {
		if judged[i].Rewards, err = data.ParseRewards(row, len(judged[i].Labels)); err != nil {
			return e, err
		}
	}
	read, unread := partition(judged, func(j prm.Judged) bool { return j.Rewards != nil })
	e = StepEvaluation{Solutions: len(rows), Unread: len(unread), ErrorReport: prm.MeasureErrors(judged, s.Threshold), Steps: prm.MeasureSteps(read)}
	e.Tuned = prm.MeasureErrors(judged, prm.BestThreshold(judged, s.Threshold))
	e.SeenInTraining, err = s.countSeen(problems, judge.folds)
	return e, err
}
