package solve

import (
	"context"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/internal/stored"
)

// Comparison sets an evaluation beside an earlier one, on the same problems.
type Comparison struct {
	Accuracy Estimate `json:"accuracy"` // the earlier one's
	Gain     Estimate `json:"gain"`     // over it, paired by problem
}

// Baseline says which problems an earlier evaluation got right.
type Baseline []bool

// ReadBaseline finds each problem in the rows that an earlier evaluation wrote.
func ReadBaseline(ctx context.Context, path string, problems []data.Problem) (Baseline, error) {
	var found []data.Prompt
	var outcomes []bool
	err := data.Input{Data: path}.Each(ctx, func(row data.Row) error {
		if !row.Has("correct") || !row.Has(stored.SearchColumn) {
			return row.Errorf("eval did not write this row; give --against the --out of an earlier eval")
		}
		problem, err := data.ParseQuestion(row)
		if err != nil {
			return err
		}
		var correct bool
		if err := row.Get("correct", &correct); err != nil {
			return err
		}
		outcomes = append(outcomes, correct)
		found = append(found, problem.Prompt)
		return nil
	})
	if err != nil {
		return nil, err
	}
	var baseline Baseline
	matches := matchPrompts(lists.Map(problems, promptOf), found)
	verdicts := map[string][]bool{} // a test may ask one question twice
	for i, prompt := range found {
		wording := matches[prompt.String()]
		verdicts[wording] = append(verdicts[wording], outcomes[i])
	}
	for _, problem := range problems {
		wording := problem.Prompt.String()
		if len(verdicts[wording]) == 0 {
			return nil, problem.Row.Errorf("this problem is not in --against %s; evaluate both models on the same --data and --limit", path)
		}
		baseline = append(baseline, verdicts[wording][0])
		verdicts[wording] = verdicts[wording][1:]
	}
	return baseline, nil
}

// Compare gives the paired gain of a later evaluation, or nil for a nil baseline.
func (b Baseline) Compare(later Evaluation) *Comparison {
	if b == nil {
		return nil
	}
	return &Comparison{Accuracy: stats.Share(b), Gain: stats.Gain(b, later.Correct)}
}
