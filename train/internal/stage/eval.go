package stage

import (
	"context"
	"io"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/solve"
)

// Eval measures a policy's accuracy under a strategy. With no policy, it measures a reward model on labelled steps.
type Eval struct {
	Solve     Solve    `embed:""`
	TrainData []string `free:"" sep:"none" placeholder:"FILE" help:"Warn of test problems that are in this file, which has the usual columns. Models trained here remember their own. May be repeated."`
	Against   string   `free:"" placeholder:"FILE" help:"Also give the paired gain over an earlier eval, whose --out this is."`
	Threshold float64  `free:"" min:"0" max:"1" default:"0.5" help:"With labelled steps and no policy: a reward below this marks an error."`

	Retrieval rag.Retrieval `embed:"" group:"index"`
	Mode      RetrievalMode `embed:"" group:"index"`
	Baselines bool          `group:"index" negatable:"" default:"true" help:"With passages to search, also answer with no retrieval and with one search."`
}

// Run prints the figures as JSON. With --out it also writes the rows behind them.
func (s Eval) Run(ctx context.Context, machine *policy.Machine) (err error) {
	f := s.Solve
	var summary any
	switch {
	case f.Output.Shard != "":
		return input.Errorf("a shard's accuracy is not the whole's; use solve --shard, join the files, and give them to eval --candidates")
	case f.RewardModel.RewardModel != "" && f.Data != "" && f.Source.Name() == "" && f.Candidates == "":
		summary, err = s.evaluateSteps(ctx, machine)
	default:
		summary, err = s.Evaluate(ctx, machine)
	}
	if err != nil {
		return err
	}
	return PrintJSON(machine.Stdout, summary)
}

// Evaluate answers every problem.
func (s Eval) Evaluate(ctx context.Context, machine *policy.Machine) (e solve.Evaluation, err error) {
	if s.Retrieval.Retrieves() {
		return s.evaluateAnswers(ctx, machine)
	}
	run := &solveRun{flags: s.Solve, verb: "eval", solver: solve.Solver{Evaluates: true}}
	defer run.close()
	if err := run.prepare(ctx, machine); err != nil {
		return e, err
	}
	problems := lists.Map(run.problems, func(p solve.Problem) data.Problem { return p.Problem })
	if distinct := len(lists.GroupBy(problems, func(p data.Problem) string { return p.Prompt.Key() })); distinct < len(problems) {
		progress.Warnf("the %d rows are only %d different problems, and the intervals count each row as one, so they are too narrow; "+
			"keep one row of each, and raise --samples for more samples", len(problems), distinct)
	}
	trainedOn := trainingSets(run.rewardModel)
	if run.solver.Policy != nil {
		trainedOn = append(trainedOn, run.solver.Policy.TrainedOn)
	}
	seen, err := s.countSeen(ctx, problems, trainedOn...)
	if err != nil {
		return e, err
	}
	baseline, err := s.readBaseline(ctx, problems)
	if err != nil {
		return e, err
	}
	rows, err := run.write(ctx, io.Discard) // standard output is for the summary
	if err != nil {
		return e, err
	}
	if e, err = run.solver.Evaluate(rows); err != nil {
		return e, err
	}
	e.SeenInTraining = seen
	e.Against = baseline.Compare(e)
	return e, nil
}

// evaluateSteps measures a reward model on labelled solutions, such as ProcessBench's.
func (s Eval) evaluateSteps(ctx context.Context, machine *policy.Machine) (e prm.StepEvaluation, err error) {
	if s.Against != "" {
		return e, input.Errorf("--against compares answers, and with no policy eval measures a reward model; leave it out")
	}
	score := Score{RewardModel: s.Solve.RewardModel, Input: s.Solve.input(), Output: s.Solve.Output, Batching: Batching{s.Solve.Config.MicroBatchTokens}}
	rewardModel, err := prm.OpenScorer(ctx, machine, score.RewardModel, score.Batching.MicroBatchTokens)
	if err != nil {
		return e, err
	}
	defer rewardModel.Close()
	samples, digest, err := data.Read(ctx, score.Input, func(row data.Row) (data.Sample, error) {
		if !row.Has("labels") {
			return data.Sample{}, row.Errorf(`with no policy, eval checks the reward model against steps' "labels", and this row has none; to solve problems, pass --model`)
		}
		return data.ParseLabelled(row)
	})
	if err != nil {
		return e, err
	}
	rows, err := score.write(ctx, rewardModel, samples, digest, io.Discard)
	if err != nil {
		return e, err
	}
	for i, row := range rows {
		if samples[i].StepRewards, err = data.ParseRewards(row, len(samples[i].StepLabels)); err != nil {
			return e, err
		}
	}
	e = prm.EvaluateSteps(samples, s.Threshold)
	problems := lists.Map(samples, func(s data.Sample) data.Problem { return data.Problem{Row: s.Row, Prompt: s.Prompt} })
	e.SeenInTraining, err = s.countSeen(ctx, problems, trainingSets(rewardModel)...)
	return e, err
}

// readBaseline comes before any generating, so that a wrong file costs no time. It is nil without --against.
func (s Eval) readBaseline(ctx context.Context, problems []data.Problem) (solve.Baseline, error) {
	if s.Against == "" {
		return nil, nil
	}
	return solve.ReadBaseline(ctx, s.Against, problems)
}

func trainingSets(rewardModel *prm.Model) []policy.ProblemSet {
	return lists.Map(rewardModel.Folds(), func(fold *policy.Model) policy.ProblemSet { return fold.TrainedOn })
}

// countSeen looks for the problems among the models' own and those of --train-data.
func (s Eval) countSeen(ctx context.Context, problems []data.Problem, trainedOn ...policy.ProblemSet) (int, error) {
	for _, path := range s.TrainData {
		prompts, _, err := data.Read(ctx, data.Input{Data: path}, parseAnyPrompt)
		if err != nil {
			return 0, err
		}
		trainedOn = append(trainedOn, policy.ProblemSet{}.With(prompts...))
	}
	return solve.CountSeen(problems, trainedOn...), nil
}

func parseAnyPrompt(row data.Row) (data.Prompt, error) {
	switch {
	case row.Has("chosen"):
		pair, err := data.ParsePair(row.Without("chosen_step_rewards", "rejected_step_rewards"))
		return pair.Prompt, err
	case row.Has("messages"):
		solution, err := data.ParseSolution(row)
		return solution.Prompt, err
	}
	problem, err := data.ParseQuestion(row)
	return problem.Prompt, err
}
