package stage

// Eval with passages to search.

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/search"
	"fullstep/solve"
	"fullstep/train/internal/workdir"
)

func (s Eval) checkRetrieval() error {
	f, c := s.Solve, s.Solve.Config
	if c.VoteConfidence > 0 {
		return input.Errorf("--vote-confidence is for solutions that do not search; leave it out")
	}
	refines := c.Refining.Summarize || c.Refining.TokenBudget > 0 || c.Critique == "rewards"
	if f.Data == "" || f.Candidates+f.Trace != "" || c.Aggregate != string(search.Min) || refines {
		return input.Errorf("with passages to search, eval needs --data, and takes no --candidates, --trace, --aggregate, --critique, --summarize or --token-budget")
	}
	return f.Grading.RefuseWithRetrieval()
}

func (s Eval) evaluateAnswers(ctx context.Context, machine *policy.Machine) (e solve.Evaluation, err error) {
	if err := s.checkRetrieval(); err != nil {
		return e, err
	}
	f := s.Solve
	questions, digest, err := rag.ReadQuestions(ctx, f.input())
	if err != nil {
		return e, err
	}
	problems := lists.Map(questions, func(q rag.Question) data.Problem { return q.Problem })
	baseline, err := s.readBaseline(ctx, problems)
	if err != nil {
		return e, err
	}
	ask := Ask{
		Source:      f.Source,
		Serving:     f.Serving,
		Output:      f.Output,
		Retrieval:   s.Retrieval,
		Mode:        s.Mode,
		Strategy:    f.Config.Strategy,
		RewardModel: f.RewardModel,
		Decoding:    f.Config.Decoding,
		Seed:        f.Config.Seed,
		Batching:    Batching{f.Config.MicroBatchTokens},
	}
	if s.Baselines && rag.Mode(s.Mode.Retrieval) == rag.MultiStep {
		e, err = ask.evaluateWithBaselines(ctx, machine, questions, digest)
	} else {
		e, _, err = ask.evaluate(ctx, machine, questions, digest)
	}
	if err != nil {
		return e, err
	}
	e.Against = baseline.Compare(e)
	checkpoint, err := f.Source.Resolve(ctx)
	if err != nil {
		return e, err
	}
	e.SeenInTraining, err = s.countSeen(ctx, problems, checkpoint.TrainedOn)
	return e, err
}

func (s Ask) evaluate(ctx context.Context, machine *policy.Machine, questions []rag.Question, digest string) (solve.Evaluation, []data.Row, error) {
	answerer, rows, err := s.write(ctx, machine, "eval", questions, digest, io.Discard) // standard output is for the summary
	if err != nil {
		return solve.Evaluation{}, nil, err
	}
	e, err := answerer.Evaluate(rows)
	return e, rows, err
}

// evaluateWithBaselines keeps each of its three passes until all are done.
func (s Ask) evaluateWithBaselines(ctx context.Context, machine *policy.Machine, questions []rag.Question, digest string) (e solve.Evaluation, err error) {
	if err := s.Output.Check(); err != nil {
		return e, err
	}
	dir := s.Output.Dir()
	pass := func(ask Ask, mode rag.Mode) (solve.Evaluation, []data.Row, error) {
		ask.Mode.Retrieval = string(mode)
		ask.Output = workdir.Output{}
		if dir != "" {
			own := filepath.Join(dir, string(mode))
			ask.Output = workdir.Output{Out: filepath.Join(own, stored.Rows), Work: own}
		}
		return ask.evaluate(ctx, machine, questions, digest)
	}
	e, rows, err := pass(s, rag.MultiStep)
	if err != nil {
		return e, err
	}
	greedy := s
	greedy.RewardModel = prm.Source{}
	greedy.Strategy = "greedy"
	noRetrieval, _, err := pass(greedy, rag.NoRetrieval)
	if err != nil {
		return e, err
	}
	oneSearch, _, err := pass(greedy, rag.SearchOnce)
	if err != nil {
		return e, err
	}
	e.NoRetrieval = &noRetrieval
	e.OneSearch = &oneSearch
	if s.Output.Out == "" {
		return e, nil
	}
	if err := workdir.WriteRows(s.Output.Out, rows); err != nil || dir == "" {
		return e, err
	}
	return e, ranks.OnRankZero(func() error {
		for _, mode := range []rag.Mode{rag.MultiStep, rag.NoRetrieval, rag.SearchOnce} {
			if err := workdir.Disown(filepath.Join(dir, string(mode)), stored.Rows); err != nil {
				return err
			}
		}
		_ = os.Remove(dir) // which fails if it holds something of the user's
		return nil
	})
}
