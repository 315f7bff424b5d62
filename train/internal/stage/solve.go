package stage

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/solve"
	"fullstep/train/internal/workdir"
)

// Solve answers problems, which need have no gold answer.
type Solve struct {
	Source      policy.Source  `embed:""`
	Serving     policy.Serving `embed:""`
	Data        string         `free:"" placeholder:"FILE" help:"A file of JSON Lines, JSON, CSV, TSV or Parquet; a hub data set, as OWNER/NAME:SPLIT; or - for standard input."`
	Candidates  string         `free:"" placeholder:"FILE" help:"Select among these solutions, a row each or a list to a problem, and load no policy."`
	Limit       int            `free:"" min:"0" placeholder:"N" help:"Take only the first N problems."`
	Columns     []string       `free:"" placeholder:"OURS=THEIRS" help:"Take columns from others, as in question=body,answer=result."`
	Output      workdir.Output `embed:""`
	RewardModel prm.Source     `embed:""`
	Grading     grade.Grading  `embed:""`
	Config      solve.Config   `embed:""`
	Trace       string         `group:"search" free:"" placeholder:"FILE" help:"Also write the rows here with each one's tree, for report and sft. An interrupted run then resumes from this file's work."`
}

func (s Solve) input() data.Input {
	return data.Input{Data: s.Data, Limit: s.Limit, Columns: s.Columns}
}

// Run writes each problem's row with the solution that the strategy selects.
func (s Solve) Run(ctx context.Context, machine *policy.Machine) error {
	run := &solveRun{flags: s, verb: "solve"}
	defer run.close()
	if err := run.prepare(ctx, machine); err != nil {
		return err
	}
	_, err := run.write(ctx, machine.Stdout)
	return err
}

// solveRun is a Solve with its files read and its models found.
type solveRun struct {
	flags       Solve
	verb        string
	solver      solve.Solver
	problems    []solve.Problem
	rewardModel *prm.Model
	inputs      policy.Fingerprint
}

func (r *solveRun) close() {
	r.rewardModel.Close()
	r.solver.Policy.Close()
}

func (r *solveRun) prepare(ctx context.Context, machine *policy.Machine) (err error) {
	s := &r.flags
	switch {
	case s.Data == "" && s.Candidates == "":
		return input.Errorf("no problems were named; pass --data, or --candidates")
	case s.Trace != "" && s.Trace == s.Output.Out:
		return input.Errorf("--trace and --out are both %s; a trace has the same rows with their trees, so name it alone, or two files", s.Trace)
	case s.Candidates != "" && s.Source.Name() != "":
		progress.Warnf("--candidates takes the place of a policy, so --model is not loaded")
	}
	if r.solver.Verifier, err = workdir.Watch(s.Grading, machine); err != nil {
		return err
	}
	s.Source.Bare = s.Grading.OwnTask()
	if r.rewardModel, err = prm.Open(ctx, machine, s.RewardModel, s.Config.MicroBatchTokens); err != nil {
		return err
	}
	if err := r.read(ctx); err != nil {
		return err
	}
	if s.Candidates == "" {
		if r.solver.Policy, err = policy.Open(ctx, machine, s.Source, s.Serving); err != nil {
			return err
		}
		r.rewardModel.ShareBase(r.solver.Policy.Local())
	}
	r.solver.Config = s.Config
	r.solver.Scorer = r.rewardModel.Scorer()
	r.solver.Comparer = r.rewardModel.Comparer()
	r.solver.Traces = s.Trace != ""
	err = r.solver.Prepare(r.problems)
	s.Config = r.solver.Config // as it will be used
	return err
}

func (r *solveRun) read(ctx context.Context) (err error) {
	s := r.flags
	r.inputs = policy.Fingerprint{}
	var problems []data.Problem
	switch {
	case s.Data == "":
	case r.solver.Evaluates || s.Grading.OwnTask():
		problems, r.inputs["data"], err = s.Grading.ReadProblems(ctx, s.input())
	default:
		problems, r.inputs["data"], err = data.Read(ctx, s.input(), data.ParseQuestion)
	}
	if err != nil {
		return err
	}
	if s.Candidates == "" {
		r.problems = lists.Map(problems, func(p data.Problem) solve.Problem { return solve.Problem{Problem: p} })
		return nil
	}

	r.inputs["model"] = "none"
	r.problems, r.inputs["candidates"], err = solve.ReadCandidates(ctx, data.Input{Data: s.Candidates, Columns: s.Columns}, r.rewardModel.Scorer())
	if err != nil {
		return err
	}
	if s.Data != "" {
		r.problems, err = solve.Join(problems, r.problems)
		return err
	}
	if s.Limit > 0 {
		r.problems = r.problems[:min(s.Limit, len(r.problems))]
	}
	r.inputs["data"] = fmt.Sprintf("the first %d problems of --candidates", len(r.problems))
	if !r.solver.Evaluates || !s.Grading.NeedsAnswers() {
		return nil
	}
	answered, unanswered := lists.Partition(r.problems, func(p solve.Problem) bool { return p.Answer != "" })
	var leftOut skipped.Rows
	for _, problem := range unanswered {
		leftOut.Add(problem.Row, `with no "answer", here or in a --data file`)
	}
	r.problems = answered
	return leftOut.Report(len(answered) + len(unanswered))
}

// write solves the problems, and returns their rows.
func (r *solveRun) write(ctx context.Context, stdout io.Writer) (rows []data.Row, err error) {
	s := r.flags
	var fingerprint policy.Fingerprint
	if r.solver.Policy != nil {
		if fingerprint, err = r.solver.Policy.Fingerprint(ctx); err != nil {
			return nil, err
		}
	}
	traces := policy.Fingerprint{"trace": strconv.FormatBool(r.solver.Traces)}
	job := workdir.Job[solve.Problem]{
		Manifest:  workdir.NewManifest(r.verb, &s, r.inputs, fingerprint, r.rewardModel.Fingerprint(), traces).VerifiedBy(r.solver.Verifier),
		Records:   r.problems,
		PieceSize: max(1, samplesPerPiece(r.solver.Policy)/s.Config.Decoding.Samples),
		Unit:      "solutions",
		Units:     r.solver.SolutionsPerProblem(),
		Do: func(ctx context.Context, piece workdir.Piece[solve.Problem]) ([]data.Row, error) {
			return r.solver.Solve(ctx, solve.Batch{From: piece.From, To: piece.To, StateFile: piece.StateFile, OnSolutions: piece.Bar.Add})
		},
	}
	if r.solver.Rewrites() {
		job.PieceSize = samplesPerPiece(r.solver.Policy) / roundsPerPiece
	}
	output := s.Output
	if s.Trace != "" {
		if err := s.Output.Check(); err != nil {
			return nil, err
		}
		output.Out = s.Trace
	}
	if rows, err = job.Run(ctx, output, stdout); err != nil {
		return nil, err
	}
	if err := r.solver.WarnOfFailures(rows); err != nil || s.Trace == "" {
		return rows, err
	}
	rows = lists.Map(rows, func(row data.Row) data.Row { return row.Without(stored.TreeColumn) })
	if s.Output.Out == "" {
		return rows, data.WriteRows(stdout, rows)
	}
	return rows, workdir.WriteRows(s.Output.Out, rows)
}
