package solve

import (
	"context"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/stored"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/search"
)

// Answerer answers questions by retrieval: it rolls out trajectories, and selects one for each question.
// Set its fields, call Prepare once, and then Answer.
type Answerer struct {
	Strategy string // Auto, or one that selects among independent samples
	Mode     rag.Mode
	Sampler  rag.Sampler
	Scorer   prm.Scorer // may be nil; a trajectory's score is its lowest step's

	strategy Strategy
}

// Prepare checks the settings, and replaces the defaults with the values that will be used.
func (a *Answerer) Prepare() error {
	err := a.prepare()
	if err != nil {
		a.strategy = Strategy{} // so that Answer refuses
	}
	return err
}

func (a *Answerer) prepare() (err error) {
	if a.Strategy == Auto {
		a.Strategy = greedy.Name
		if a.Scorer != nil {
			a.Strategy = weightedVote.Name
		}
	}
	if a.strategy, err = findStrategy(a.Strategy); err != nil {
		return err
	}
	decoding := a.Sampler.Decoding
	switch {
	case a.strategy.searches || a.strategy.pick == nil:
		return input.Errorf("--strategy %s cannot search for passages; with an index, use greedy, vote, best-of-n or weighted-vote", a.Strategy)
	case a.strategy.needsScores && a.Scorer == nil:
		return input.Errorf("--strategy %s needs steps' rewards; pass --reward-model, or use vote", a.Strategy)
	case a.strategy.greedy:
		a.Sampler.Decoding = decoding.Greedy()
		a.Sampler.Seed = 0
	case decoding.Temperature == 0 && decoding.Samples > 1:
		return input.Errorf("--temperature 0 would make a question's trajectories all the same; raise it, or use --strategy greedy")
	}
	return nil
}

// Answer returns each question's row, with the trajectory that the strategy selects. Unfinished
// trajectories are saved to stateFile and resumed from it, unless that is "".
func (a *Answerer) Answer(ctx context.Context, questions []rag.Question, stateFile string) ([]data.Row, error) {
	if a.strategy.pick == nil {
		return nil, input.Errorf("the answerer has not been prepared; call Prepare first")
	}
	trajectories, err := a.Sampler.RollOut(ctx, questions, a.Mode, stateFile)
	if err != nil {
		return nil, err
	}
	groups := make([][]data.Sample, len(questions))
	for i, q := range questions {
		groups[i] = lists.Map(trajectories[i], func(t *rag.Trajectory) data.Sample { return q.TrajectorySample(*t) })
	}
	if err := prm.Score(ctx, a.Scorer, groups...); err != nil {
		return nil, err
	}
	var rows []data.Row
	for i, q := range questions {
		rows = append(rows, a.row(q, trajectories[i], groups[i]))
	}
	return rows, nil
}

func (a *Answerer) row(q rag.Question, trajectories []*rag.Trajectory, samples []data.Sample) data.Row {
	answers := lists.Map(trajectories, (*rag.Trajectory).Answer)
	scores := lists.Map(samples, func(s data.Sample) float64 { return search.Min.Score(s.StepRewards) })
	pool := search.NewPool(answers, scores, func(a, b string) bool { return grade.ExactMatch(a, b) })
	selected := a.strategy.pick(pool)

	row := q.TrajectoryRow(*trajectories[selected])
	cost := costOf(samples)
	if q.Golds != nil {
		cost.Curve = curve(pool, samples, a.Scorer != nil)
	}
	if a.Scorer != nil {
		row = row.With("step_rewards", samples[selected].StepRewards)
		cost.Score = &scores[selected]
	}
	return row.With(stored.SearchColumn, cost)
}

// Evaluate sums up the rows that Answer gave. Accuracy is exact match.
func (a *Answerer) Evaluate(rows []data.Row) (Evaluation, error) {
	e, err := evaluate(rows, a.strategy, a.Scorer != nil)
	if err != nil {
		return e, err
	}
	report, err := ReportAnswers(rows)
	e.Answers = &report
	return e, err
}
