package diag

import (
	"cmp"
	"context"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
	"fullstep/train/loop"
	"fullstep/train/rl"
)

// timedGRPO calls back once a step, between sampling and training. It pays every other sample, so that
// every group has a gradient whatever the model writes.
type timedGRPO struct {
	rl.GRPO `embed:""`
	onStep  func(tokens int)
}

func (g timedGRPO) Credit(groups [][]rl.Rollout) ([]loop.Example, loop.Metrics, error) {
	tokens := 0
	for _, group := range groups {
		for i := range group {
			group[i].Episode = group[i].Episode.Whole(float64(i % 2))
			tokens += len(group[i].Sequence.IDs) - group[i].Sequence.Start
		}
	}
	g.onStep(tokens)
	return g.GRPO.Credit(groups)
}

// grpo times whole steps, from the end of the first one's sampling to the end of the last one's.
func (s *Bench) grpo(ctx context.Context, machine *policy.Machine) (result speed, err error) {
	const timedSteps = 2
	prompts := cmp.Or(s.BatchSize, 2)
	config := rl.DefaultConfig()
	c := &config.Trainer
	c.Source.Model = s.Model
	c.Input.Data = filepath.Join(s.dir, "problems.jsonl")
	c.Out = s.newRun()
	c.Schedule.BatchSize = prompts
	c.Schedule.Epochs = 1 + timedSteps
	c.Training = s.Training
	c.Training.SaveSteps = 0
	config.Decoding = s.decoding(s.Samples)
	problems := lists.Map(benchQuestions(prompts), func(question string) data.Row {
		return data.NewRow().With("question", question).With("answer", "14112")
	})
	if err := workdir.WriteRows(c.Input.Data, problems); err != nil {
		return result, err
	}
	d, err := machine.Open(ctx)
	if err != nil {
		return result, err
	}
	var watch stopwatch
	algorithm := &timedGRPO{GRPO: *rl.DefaultGRPO()}
	algorithm.Clipping.Beta = 0
	algorithm.onStep = func(tokens int) {
		if watch.device == nil {
			watch = startWatch(d)
			return
		}
		result = watch.read(ctx, result.Count+tokens, "tokens")
	}
	err = rl.Trainer{Config: config, Algorithm: algorithm}.Run(ctx, machine)
	return result, err
}
