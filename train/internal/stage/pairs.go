package stage

import (
	"context"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/progress"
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

// chosenPairs is the rows of some pairs, and the digest of what they were chosen from.
type chosenPairs struct {
	rows   []data.Row
	counts prm.PairCounts
	digest string
}

// Write is Run, and counts the pairs.
func (s Pairs) Write(ctx context.Context, machine *policy.Machine) (prm.PairCounts, error) {
	choose := s.fromSolutions
	switch s.Kind {
	case "pairwise":
		choose = s.comparisons
	case "steps":
		choose = s.fromTrees
	}
	chosen, err := choose(ctx)
	if err != nil {
		return chosen.counts, err
	}
	manifest := workdir.NewManifest("pairs", &s, dataIs(chosen.digest))
	return chosen.counts, s.Output.Write(manifest, chosen.rows, machine.Stdout)
}

func (s Pairs) fromSolutions(ctx context.Context) (c chosenPairs, err error) {
	var samples []data.Sample
	if samples, c.digest, err = data.Read(ctx, s.Input, prm.ParseScored); err != nil {
		return c, err
	}
	if samples, err = grade.KeepVerified(samples); err != nil {
		return c, err
	}
	rowsOf := s.Pairing.PreferenceRows
	if s.Kind == "step-dpo" {
		rowsOf = s.Pairing.StepDPORows
	}
	c.rows, c.counts = rowsOf(prm.KeepScored(samples))
	if err := c.counts.Require(s.Input.Data); err != nil {
		return c, err
	}
	progress.Printf("pairs: %d from %d problems, %d of them with their reference solution chosen%s", c.counts.Pairs, c.counts.Problems, c.counts.Fallbacks, c.counts.Unpaired())
	return c, nil
}

func (s Pairs) comparisons(ctx context.Context) (c chosenPairs, err error) {
	var samples []data.Sample
	if samples, c.digest, err = data.Read(ctx, s.Input, prm.ParseRated); err != nil {
		return c, err
	}
	if c.rows, c.counts, err = s.Pairing.ComparisonRows(samples); err != nil {
		return c, err
	}
	if err := c.counts.Require(s.Input.Data); err != nil {
		return c, err
	}
	progress.Printf("pairs: %d from %d problems, each in both orders%s", c.counts.Pairs, c.counts.Problems, c.counts.Unpaired())
	return c, nil
}

func (s Pairs) fromTrees(ctx context.Context) (c chosenPairs, err error) {
	var trees []rag.ValueTree
	if trees, c.digest, err = data.Read(ctx, s.Input, rag.ParseValueTree); err != nil {
		return c, err
	}
	c.rows, c.counts = s.StepPairing.Rows(trees)
	if c.counts.Pairs == 0 {
		return c, input.Errorf("%s gives %w: in none of its %d trees does one step lead to better answers than its sibling. Raise --iterations or --temperature, or run SFT on more trajectories",
			s.Input.Data, prm.ErrNoPairs, len(trees))
	}
	progress.Printf("pairs: %d from %d of %d trees", c.counts.Pairs, c.counts.Problems, len(trees))
	return c, nil
}
