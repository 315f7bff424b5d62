package report

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/stored"
	"fullstep/loss"
	"fullstep/solve"
)

func drawable(row data.Row) bool {
	return row.Has(stored.TreeColumn) || row.Has("chosen_step_rewards") || row.Has("step_rewards") || row.IsNull("step_rewards")
}

// addFile draws eval's summary, a trace, or scored rows.
func (p *Page) addFile(ctx context.Context, path string, options Options) error {
	const largestSummary = 1 << 20
	info, err := os.Stat(path)
	if path == "-" || err == nil && !info.Mode().IsRegular() {
		return input.Errorf("%s is not a plain file, and report reads its files twice; save it as one", path)
	}
	var e solve.Evaluation
	if err == nil && info.Size() < largestSummary && disk.ReadJSON(path, &e) == nil && e.Problems > 0 {
		p.Accuracies = append(p.Accuracies, Accuracy{Run: path, Stage: e.Strategy, Test: e.Headline()})
		p.addCurve(path, e)
		return nil
	}

	first, err := data.ReadRows(path, 1)
	switch {
	case err != nil:
		return err
	case !drawable(first[0]):
		return first[0].Errorf(`there is no %q and no "step_rewards" to draw; name a trace, scored rows, eval's summary or a run's folder`, stored.TreeColumn)
	case first[0].Has(stored.TreeColumn):
		searches, _, err := data.Read(ctx, data.Input{Data: path}, parseSearch)
		p.Traces = append(p.Traces, Trace{Name: path, Searches: searches, Shown: options.Limit})
		return err
	}
	problems, _, err := data.Read(ctx, data.Input{Data: path, Limit: options.Limit}, func(row data.Row) (Problem, error) {
		if row.Has("chosen_step_rewards") {
			return parseScoredPair(row, options)
		}
		return parseScoredSolution(row)
	})
	p.Scored = append(p.Scored, Scored{Name: path, Problems: byProblem(problems)})
	return err
}

// byProblem gathers the rows of each problem. A solution that is in several pairs is drawn once.
func byProblem(rows []Problem) []Problem {
	textOf := func(s Solution) string {
		return fmt.Sprintf("%s%q", s.Name, lists.Map(s.Steps, func(step Step) string { return step.Text }))
	}
	return lists.Map(lists.GroupBy(rows, func(row Problem) string { return row.Question }), func(group []Problem) Problem {
		problem := group[0]
		all := slices.Concat(lists.Map(group, func(row Problem) []Solution { return row.Solutions })...)
		problem.Solutions = lists.Map(lists.GroupBy(all, textOf), func(same []Solution) Solution { return same[0] })
		slices.SortStableFunc(problem.Solutions, func(a, b Solution) int { return cmp.Compare(a.Verdict, b.Verdict) })
		return problem
	})
}

// nameOf marks a reference solution, which the model did not write.
func nameOf(row data.Row, name string) string {
	if data.IsFallback(row) {
		return name + ", the reference solution"
	}
	return name
}

func answerOf(row data.Row) string {
	answer, _ := data.ParseAnswer(row) // a row need have none
	return answer
}

// stepsOf takes nil for rewards or weights that there are none of.
func stepsOf(texts []string, rewards, weights []float64) []Step {
	steps := make([]Step, len(texts))
	for i, text := range texts {
		steps[i].Text = text
		if rewards != nil {
			steps[i].Reward = &rewards[i]
		}
		if weights != nil {
			steps[i].Weight = &weights[i]
		}
	}
	return steps
}

func parseScoredPair(row data.Row, options Options) (Problem, error) {
	pair, err := data.ParsePair(row)
	if err != nil {
		return Problem{}, err
	}
	if pair.RejectedRewards == nil {
		return Problem{}, row.Errorf(`there is "chosen_step_rewards" but no "rejected_step_rewards"; make the pairs with score and pairs`)
	}
	chosenWeights, rejectedWeights := loss.Weighting(options.StepWeights).PairSteps(pair.ChosenRewards, pair.RejectedRewards, options.Gamma)
	chosen := stepsOf(pair.Chosen.Steps, pair.ChosenRewards, chosenWeights)
	rejected := stepsOf(pair.Rejected.Steps, pair.RejectedRewards, rejectedWeights)
	return Problem{Question: pair.Prompt.String(), Answer: answerOf(row), Solutions: []Solution{
		{Name: nameOf(row, "chosen"), Verdict: "right", Steps: chosen},
		{Name: "rejected", Verdict: "wrong", Steps: rejected},
	}}, nil
}

func parseScoredSolution(row data.Row) (Problem, error) {
	solution, err := data.ParseSolution(row)
	if err != nil {
		return Problem{}, err
	}
	var rewards []float64
	if row.Has("step_rewards") {
		if rewards, err = data.ParseRewards(row, len(solution.Response.Steps)); err != nil {
			return Problem{}, err
		}
	}
	var correct bool
	outcome := "wrong"
	switch {
	case row.Get("correct", &correct) != nil:
		outcome = "ungraded"
	case correct:
		outcome = "right"
	}
	name := nameOf(row, outcome)
	if !solution.Response.Finished {
		name += ", truncated"
	}
	drawn := Solution{Name: name, Verdict: outcome, Steps: stepsOf(solution.Response.Steps, rewards, nil)}
	return Problem{Question: solution.Prompt.String(), Answer: answerOf(row), Solutions: []Solution{drawn}}, nil
}

func parseSearch(row data.Row) (Search, error) {
	tree, err := solve.ParseTree(row)
	if err != nil {
		return Search{}, err
	}
	problem, err := data.ParseQuestion(row)
	if err != nil {
		return Search{}, err
	}
	selected, err := data.ParseResponse(row)
	if err != nil {
		return Search{}, err
	}
	found := Search{Question: problem.Prompt.String(), Answer: problem.Answer, Selected: selected.Text(), Tree: tree}
	if problem.Answer == "" {
		return found, nil
	}
	verified, err := grade.ParseSample(row)
	found.Right = verified.Correct()
	return found, err
}
