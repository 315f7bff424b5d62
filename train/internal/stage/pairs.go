package stage

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/train/internal/workdir"
)

// Pairs chooses preference pairs from graded solutions.
type Pairs struct {
	Input       data.Input      `embed:""`
	Output      workdir.Output  `embed:""`
	Pairing     prm.Pairing     `embed:""`
	Kind        string          `enum:"preference,pairwise,step-dpo,steps" default:"preference" help:"preference is for dpo; pairwise is for prm --kind pairwise: at most T² comparisons to a problem, each in both orders; step-dpo is for dpo --loss step: the first step in which a pair differs; steps is the same from value trees."`
	StepPairing prm.StepPairing `embed:"" group:"trees"`
}

// Run writes the pairs.
func (s Pairs) Run(ctx context.Context, machine *policy.Machine) error {
	_, err := s.Write(ctx, machine)
	return err
}

// Write is Run, and counts the pairs.
func (s Pairs) Write(ctx context.Context, machine *policy.Machine) (prm.PairCounts, error) {
	if s.Kind == "steps" {
		return s.fromTrees(ctx, machine)
	}
	return s.fromSolutions(ctx, machine)
}

func (s Pairs) fromSolutions(ctx context.Context, machine *policy.Machine) (counts prm.PairCounts, err error) {
	rows, digest, err := readRows(ctx, s.Input)
	if err != nil {
		return counts, err
	}
	rows, problems, err := s.groupByProblem(ctx, rows)
	if err != nil {
		return counts, err
	}
	job := workdir.Job[[]int]{Manifest: workdir.NewManifest("pairs", &s, dataIs(digest)), Records: problems}
	job.Do = func(ctx context.Context, piece workdir.Piece[[]int]) ([]data.Row, error) {
		samples, err := parseAll(ctx, rowsOf(piece.Records, rows), s.parse)
		if err != nil {
			return nil, err
		}
		pairs, own, err := s.pair(samples)
		counts.Add(own)
		return pairs, err
	}
	if s.Output.Shard == "" { // a shard may well have none
		job.Accept = func() error { return counts.Require(s.Input.Data) }
	}
	if err := job.Stream(ctx, s.Output, machine.Stdout, nil); err != nil {
		return counts, err
	}

	if s.Kind == "pairwise" {
		progress.Printf("pairs: %d from %d problems, each in both orders%s", counts.Pairs, counts.Problems, counts.Unpaired())
	} else {
		progress.Printf("pairs: %d from %d problems, %d of them with their reference solution chosen%s", counts.Pairs, counts.Problems, counts.Fallbacks, counts.Unpaired())
	}
	return counts, nil
}

func (s Pairs) parse(row data.Row) (data.Sample, error) {
	if s.Kind == "pairwise" {
		return prm.ParseRated(row)
	}
	return prm.ParseScored(row)
}

func (s Pairs) pair(samples []data.Sample) (rows []data.Row, counts prm.PairCounts, err error) {
	switch s.Kind {
	case "pairwise":
		return s.Pairing.ComparisonRows(samples)
	case "step-dpo":
		rows, counts = s.Pairing.StepDPORows(samples)
	default:
		rows, counts = s.Pairing.PreferenceRows(samples)
	}
	return rows, counts, nil
}

// groupByProblem leaves out the rows that cannot be in a pair, and groups the others' indexes.
func (s Pairs) groupByProblem(ctx context.Context, rows []data.Row) (kept []data.Row, problems [][]int, err error) {
	compares := s.Kind == "pairwise"
	anyScored := slices.ContainsFunc(rows, func(row data.Row) bool { return row.Has("step_rewards") })
	var byProblem lists.Grouping
	kept, err = keepRows(ctx, rows, s.parse, func(sample data.Sample) (reason string) {
		switch {
		case compares && sample.Verdict != nil && sample.StepLabels == nil:
			return skipped.Ungraded
		case compares && sample.StepLabels == nil, !compares && sample.Verdict == nil:
			return skipped.NoAnswer
		case !compares && sample.Verdict.Unscored:
			return "that no reward applies to"
		case compares && sample.Fallback:
			return "that are reference solutions, which a pairwise reward model would tell by their style"
		case !compares && anyScored && sample.StepRewards == nil:
			return `with no "step_rewards"`
		}
		byProblem.Add(sample.Prompt.Key())
		return ""
	})
	return kept, byProblem.Groups, err
}

func (s Pairs) fromTrees(ctx context.Context, machine *policy.Machine) (counts prm.PairCounts, err error) {
	trees, digest, err := data.Read(ctx, s.Input, rag.ParseValueTree)
	if err != nil {
		return counts, err
	}
	rows, counts := s.StepPairing.Rows(trees)
	if counts.Pairs == 0 {
		return counts, input.Errorf("%s gives %w: in none of its %d trees does one step lead to better answers than its sibling. Raise --iterations or --temperature, or run SFT on more trajectories",
			s.Input.Data, prm.ErrNoPairs, len(trees))
	}
	progress.Printf("pairs: %d from %d of %d trees", counts.Pairs, counts.Problems, len(trees))
	return counts, s.Output.Write(ctx, workdir.NewManifest("pairs", &s, dataIs(digest)), rows, machine.Stdout)
}
