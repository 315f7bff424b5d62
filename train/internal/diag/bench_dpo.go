package diag

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/train/loop"
	"fullstep/train/trainer"
)

func (s *Bench) dpo(ctx context.Context, machine *policy.Machine) (result speed, err error) {
	dpo := trainer.DefaultDPO()
	c := &dpo.Config
	c.Source.Model = s.Model
	c.Input = data.Input{Data: s.Data, Limit: s.Limit}
	c.Out = s.newRun()
	c.Schedule.BatchSize = s.BatchSize
	c.Training = s.Training
	c.Training.SaveSteps = 0
	job, err := dpo.Job(ctx)
	if err != nil {
		return result, err
	}
	if job.Examples == nil {
		return result, input.Errorf("%s has too many pairs to time; pass --limit", s.Data)
	}
	var watch stopwatch
	setup := job.Setup
	job.Setup = func(ctx context.Context, session trainer.Session) (loop.Objective, error) {
		watch = startWatch(session.Weights.Device())
		return setup(ctx, session)
	}
	job.Finish = func(ctx context.Context, session trainer.Session) error {
		result = watch.read(ctx, len(job.Examples), "pairs")
		result.EstimateGiB = float64(session.EstimatedBytes) / gib
		for _, p := range slices.Concat(session.Weights.Trainable()...) {
			result.GradientMB += float64(p.Gradient.Shape().Memory()) / 1e6
		}
		result.TreeTokens, result.GFLOP = countDPO(job.Start.Config, job.Examples, *c.Training.LoRARank == 0)
		return nil
	}
	err = c.Train(ctx, machine, job)
	return result, err
}

// countDPO takes three passes over each distinct token: reference, forward and backward. Training
// all weights adds a fourth.
func countDPO(config model.Config, examples []loop.Example, allWeights bool) (tokens int, gflop float64) {
	var rows, prompts [][]int32
	for _, example := range examples {
		for _, row := range example.Rows {
			rows = append(rows, row.IDs[:len(row.IDs)-1]) // the last token predicts nothing
			prompts = append(prompts, row.IDs[:row.Start-1])
		}
	}
	passes := 3.0
	if allWeights {
		passes++
	}
	tokens = len(data.NewTree(rows).Tokens)
	return tokens, passes * forwardGFLOP(config, tokens, tokens-len(data.NewTree(prompts).Tokens))
}
