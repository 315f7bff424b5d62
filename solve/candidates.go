package solve

import (
	"context"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
	"fullstep/prm"
)

// candidateRow is the solutions in one row of a file.
type candidateRow struct {
	Problem
	ambiguous bool // its "completions" could also be the steps of one solution
}

// ReadCandidates gathers a file's solutions by problem: a row each, or a list to a row. They are cut into
// the scorer's steps, and the file's own rewards count only if the scorer is nil.
func ReadCandidates(ctx context.Context, in data.Input, scorer prm.Scorer) (problems []Problem, digest string, err error) {
	all, digest, err := data.Read(ctx, in, func(row data.Row) (candidateRow, error) { return parseCandidates(row, scorer) })
	if err != nil {
		return nil, "", err
	}
	var rows []candidateRow
	var leftOut skipped.Rows
	for _, row := range all {
		switch {
		case data.IsFallback(row.Row):
			leftOut.Add(row.Row, "that are reference solutions, not a model's")
		case len(row.Candidates) == 0:
			leftOut.Add(row.Row, "with an empty list")
		default:
			rows = append(rows, row)
		}
	}
	for _, group := range lists.GroupBy(rows, func(r candidateRow) string { return r.Prompt.Key() }) {
		problem := group[0].Problem
		for _, row := range group[1:] {
			if row.ambiguous {
				return nil, "", row.Row.Errorf(`this problem has several rows, so "completions" may be one solution's steps or several solutions; ` +
					`add the joined steps as "completion", or rename the list to "candidates"`)
			}
			if row.Answer != problem.Answer {
				return nil, "", row.Row.Errorf("the answer is %q, and the same problem's at %s is %q; make them agree", row.Answer, problem.Row.Place(), problem.Answer)
			}
			problem.Candidates = append(problem.Candidates, row.Candidates...)
		}
		problems = append(problems, problem)
	}
	return problems, digest, leftOut.Report(len(all))
}

func parseCandidates(whole data.Row, scorer prm.Scorer) (candidateRow, error) {
	parsed := candidateRow{ambiguous: data.ListsCandidates(whole) == "completions"}
	parsed.Row = whole
	rows, err := data.Candidates(whole)
	if err != nil {
		return parsed, err
	}
	for _, row := range rows {
		solution, err := data.ParseSolution(row)
		if err != nil {
			return parsed, err
		}
		if solution.Prompt.Messages != nil {
			row = row.With("prompt", solution.Prompt.Messages)
		}
		problem, err := data.ParseQuestion(row)
		if err != nil {
			return parsed, err
		}
		sample := problem.Sample(solution.SplitBy(prm.StepRuleOf(scorer)).Response)
		sample.Answer = "" // until the strategy is done
		if scorer == nil {
			if sample.StepRewards, err = data.ParseRewards(row, len(sample.Response.Steps)); err != nil {
				return parsed, err
			}
		}
		if row.Has(stored.TokensColumn) {
			sample.Tokens = new(data.Tokens)
			if err := row.Get(stored.TokensColumn, &sample.Tokens.Count); err != nil {
				return parsed, err
			}
		}
		parsed.Problem = Problem{problem, append(parsed.Candidates, sample)}
	}
	return parsed, nil
}

// Join gives each problem the candidates of the problem with its wording. Case and white space may differ,
// where that leaves no doubt.
func Join(problems []data.Problem, withCandidates []Problem) ([]Problem, error) {
	matches := matchPrompts(lists.Map(problems, promptOf), lists.Map(withCandidates, func(p Problem) data.Prompt { return p.Prompt }))
	candidates := map[string][]data.Sample{}
	unused := 0
	for _, p := range withCandidates {
		wording, matched := matches[p.Prompt.String()]
		if !matched {
			unused++
			continue
		}
		candidates[wording] = append(candidates[wording], p.Candidates...)
	}

	var joined []Problem
	var leftOut skipped.Rows
	for _, problem := range problems {
		wording := problem.Prompt.String()
		if candidates[wording] == nil {
			leftOut.Add(problem.Row, "whose question is not in --candidates")
			continue
		}
		joined = append(joined, Problem{problem, lists.Map(candidates[wording], func(c data.Sample) data.Sample {
			c.Row = problem.Row
			c.Prompt = problem.Prompt
			return c
		})})
	}
	if unused > 0 {
		progress.Warnf("left out %d of %d problems of --candidates that are not in --data", unused, len(withCandidates))
	}
	return joined, leftOut.Report(len(problems))
}
