package stage

import (
	"context"
	"io"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/internal/workdir"
)

// Score gives solutions' steps their rewards.
type Score struct {
	RewardModel prm.Source     `embed:""`
	Input       data.Input     `embed:""`
	Output      workdir.Output `embed:""`
	Batching    Batching       `embed:""`
}

// Run adds "step_rewards" to every row.
func (s Score) Run(ctx context.Context, machine *policy.Machine) error {
	if s.RewardModel.RewardModel == "" {
		return input.Errorf("no reward model was named; pass --reward-model with the folder that prm wrote")
	}
	rewardModel, err := prm.OpenScorer(ctx, machine, s.RewardModel, s.Batching.MicroBatchTokens)
	if err != nil {
		return err
	}
	defer rewardModel.Close()
	samples, digest, err := data.Read(ctx, replacing(s.Input, s.Output.Out), data.ParseSample)
	if err != nil {
		return err
	}
	_, err = s.write(ctx, rewardModel, samples, digest, machine.Stdout)
	return err
}

func (s Score) write(ctx context.Context, rewardModel *prm.Model, samples []data.Sample, digest string, stdout io.Writer) ([]data.Row, error) {
	if err := rewardModel.Prepare(samples); err != nil {
		return nil, err
	}
	return workdir.Job[data.Sample]{
		Manifest:  workdir.NewManifest("score", &s, dataIs(digest), rewardModel.Fingerprint()),
		Records:   samples,
		PieceSize: rowsPerPiece * max(1, len(rewardModel.Folds())),
		Unit:      "solutions",
		Units:     1,
		Do: func(ctx context.Context, piece workdir.Piece[data.Sample]) ([]data.Row, error) {
			rewardModel.OnScored = piece.Bar.Add
			return rewardModel.ScoreRows(ctx, piece.Records)
		},
	}.Run(ctx, s.Output, stdout)
}
