package stage

import (
	"context"
	"errors"
	"io"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/stats"
	"fullstep/search"
)

// Eval measures a policy's accuracy.
type Eval struct {
	Source
	Input
	Out      string `free:"" placeholder:"FILE" help:"Also write each problem's selected solution here. With it, an interrupted run resumes."`
	Work     string `kong:"-"` // see Output
	Strategy string `enum:"greedy,vote" default:"greedy" help:"greedy takes the likeliest tokens; vote takes the commonest answer of --samples solutions."`
	Decoding
	Seeded
}

// Evaluation is what Eval found. Intervals are 95% ones.
type Evaluation struct {
	Strategy string         `json:"strategy"`
	Problems int            `json:"problems"`
	Samples  int            `json:"samples"`
	Accuracy stats.Estimate `json:"accuracy"`
	PassAtN  stats.Estimate `json:"pass_at_n"` // the share of problems with any right sample
	CutOff   int            `json:"cut_off"`
	Tokens   int            `json:"tokens"`

	Correct []bool `json:"-"` // by problem, for paired comparisons
}

// spent is the column that says what a problem's answer cost.
type spent struct {
	AnyCorrect bool `json:"any_correct"`
	CutOff     int  `json:"cut_off"`
	Tokens     int  `json:"tokens"`
}

// Run answers every problem.
func (s Eval) Run(ctx context.Context, machine *Machine) (e Evaluation, err error) {
	if s.Strategy == "greedy" {
		s.Decoding = Decoding{Samples: 1, MaxNewTokens: s.MaxNewTokens, Stop: s.Stop, DecodeRows: s.DecodeRows}
		s.Seed = 0
	}
	if _, err := machine.Open(ctx); err != nil {
		return e, err
	}
	quiet := *machine
	quiet.Stdout = io.Discard // standard output is for the summary
	rows, err := generation{s.Source, s.Input, Output{s.Out, s.Work}, s.Decoding, s.Seeded, "eval", &s, selectByVote}.run(ctx, &quiet)
	if err != nil {
		return e, err
	}
	e = Evaluation{Strategy: s.Strategy, Problems: len(rows), Samples: s.Samples, Correct: make([]bool, len(rows))}
	var anyCorrect []bool
	for i, row := range rows {
		var cost spent
		if err := errors.Join(row.Get("correct", &e.Correct[i]), row.Get("search", &cost)); err != nil {
			return e, err
		}
		anyCorrect, e.CutOff, e.Tokens = append(anyCorrect, cost.AnyCorrect), e.CutOff+cost.CutOff, e.Tokens+cost.Tokens
	}
	e.Accuracy, e.PassAtN = stats.Share(e.Correct), stats.Share(anyCorrect)
	return e, nil
}

func selectByVote(problem data.Problem, attempts []attempt) []data.Row {
	cost := spent{AnyCorrect: slices.ContainsFunc(attempts, func(a attempt) bool { return a.correct })}
	var answers []string
	for _, a := range attempts {
		answers, cost.Tokens = append(answers, a.answer), cost.Tokens+a.tokens
		if a.cutOff {
			cost.CutOff++
		}
	}
	selected := attempts[max(0, search.Vote(answers, grade.Equal))]
	return []data.Row{solutionRow(problem, selected).With("search", cost)}
}
