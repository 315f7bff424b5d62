package trainer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/card"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/interrupt"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/internal/tensorboard"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
	"fullstep/train/loop"
)

// Job is what sets one kind of training apart.
type Job struct {
	Name   string               // the verb
	Flags  any                  // points to all its settings, which the run's folder records
	Inputs []policy.Fingerprint // of all that it reads besides the model

	Start    *policy.Checkpoint // from Config.Resolve
	Head     model.Head         // to be added to it
	Reward   *policy.RewardInfo // set if the result is a reward model
	Examples []loop.Example
	HeldOut  []loop.Example
	Problems []data.Prompt // those behind the examples, which the result remembers
	Memory   Memory

	// Verifier, if not nil, gives the rewards. The folder notices when a grader's command among them changes.
	Verifier grade.Verifier

	large *exampleSet // in place of Examples, if a file has too many to hold

	// KeepsReference saves the weights that training starts from with the result, which is read beside them.
	KeepsReference bool

	// Setup returns the objective. It sees the weights as they were loaded, also when a run resumes.
	Setup func(ctx context.Context, s Session) (loop.Objective, error)

	// Finish, if not nil, sees them trained.
	Finish func(ctx context.Context, s Session) error
}

// Session is a job with its weights on the device.
type Session struct {
	Weights        *model.Model
	Tuning         model.Tuning // what they were loaded with
	Settings       loop.Settings
	EstimatedBytes int64 // of the peak memory on each device
}

// trainingFiles is what a training folder holds besides its settings, its checkpoints and its result.
var trainingFiles = []string{stored.Metrics, stored.Best, stored.Results, stored.Reference, stored.ReferenceLogProbs, stored.Completions, tensorboard.FileName}

// Train runs a job in c.Out, unless that holds its result already.
func (c *Config) Train(ctx context.Context, machine *policy.Machine, job Job) error {
	if err := c.checkJob(job); err != nil {
		return err
	}
	d, err := machine.Open(ctx)
	if err != nil {
		return err
	}
	job.Start.Files.Quantize = machine.Quantizer()
	work, err := c.Training.work(d, job.Start, job.longest(), job.Memory)
	if err != nil {
		return err
	}
	final := filepath.Join(c.Out, stored.Final)
	finished, err := workdir.Finished(final)
	if err != nil {
		return err
	}
	planner := c.Training.planner(job.Start, d)
	if !finished {
		if err := planner.Check("training "+cmp.Or(job.Start.Files.Name, c.Source.Model), work); err != nil {
			return err
		}
	}
	fingerprint, err := (&policy.Model{Checkpoint: job.Start, Device: d}).Fingerprint(ctx)
	if err != nil {
		return err
	}
	wanted := workdir.NewManifest(job.Name, job.Flags, append([]policy.Fingerprint{fingerprint}, job.Inputs...)...).VerifiedBy(job.Verifier)
	_, wanted.MicroBatchTokens = planner.Plan(work)

	// The weights are loaded before a new folder is claimed, so that a bad model leaves nothing to refuse a good one.
	var weights *model.Model
	tuning := model.Tuning{LoRARank: work.LoRARank, LoRAAlpha: c.Training.LoRAAlpha, Head: job.Head, Seed: c.Seed}
	if !finished {
		if weights, err = model.Load(d, job.Start.Files, &tuning); err != nil {
			return err
		}
		defer weights.Close()
	}
	found, release, err := workdir.Claim(ctx, c.Out, wanted, trainingFiles...)
	if err != nil {
		return err
	}
	defer release()
	if finished {
		progress.Printf("%s: already finished in %s", job.Name, final)
		return nil
	}

	if planner.MicroBatchTokens == 0 { // keep the size that the run began with, unless this device is too small for it
		planner.MicroBatchTokens = found.MicroBatchTokens
		if planned, _ := planner.Plan(work); planner.Needs(planned) > planner.Free {
			planner.MicroBatchTokens = wanted.MicroBatchTokens
		}
	}
	work, c.Training.MicroBatchTokens = planner.Plan(work)
	weights.Recompute = work.Recompute
	if err := workdir.WriteConfig(ctx, c.Out, job.Flags, machine); err != nil {
		return err
	}
	c.announce(job, work, planner)
	defer interrupt.Hold()() // until the result is saved
	if err := c.run(ctx, job, Session{weights, tuning, c.loopSettings(job), planner.Needs(work)}); err != nil {
		return err
	}
	return ranks.OnRankZero(func() error { return c.save(job, weights, final) })
}

func (c *Config) checkJob(job Job) error {
	if job.Start == nil || job.Setup == nil || job.Flags == nil {
		return input.Errorf("the job %q lacks Start, Flags or Setup; set all three", job.Name)
	}
	if err := cmp.Or(settings.Check(job.Flags), settings.Check(c), workdir.RefuseWithinModel(c.Out, job.Start.Files)); err != nil {
		return err
	}
	switch {
	case job.size() == 0:
		return input.Errorf("%s has no examples to train on; check the data, and what it is set to learn", job.Name)
	case job.Start.Config.HasOwnHead() && !job.Start.Config.IsTokenClassifier():
		return input.Errorf("%s is a published reward model, which can score but not be trained here; start from a language model", c.Source.Model)
	case job.Start.Config.IsTokenClassifier():
		return input.Errorf("%s is a token classifier, which can score steps but not be trained here; start from a language model", c.Source.Model)
	case job.Start.IsRewardModel() && job.Reward == nil:
		return input.Errorf("%s is a reward model, and %s trains a policy; name the policy's folder", c.Source.Name(), job.Name)
	case c.Validation.requested() && job.HeldOut == nil:
		return input.Errorf("--eval-steps and --keep best need held-out rows; pass --eval-data")
	}
	return nil
}

func (c *Config) loopSettings(job Job) loop.Settings {
	return loop.Settings{
		Name:             job.Name,
		Epochs:           c.Schedule.Epochs,
		MaxSteps:         c.Schedule.MaxSteps,
		BatchSize:        c.Schedule.BatchSize,
		MicroBatchTokens: c.Training.MicroBatchTokens,
		Shuffle:          c.Training.Shuffle,
		Seed:             c.Seed,
		LearningRate:     c.Schedule.LR,
		Schedule:         c.Training.LRSchedule,
		WarmupShare:      c.Training.LRWarmup,
		WeightDecay:      c.Training.WeightDecay,
		MaxGradNorm:      c.Training.MaxGradNorm,
		SaveSteps:        c.Training.SaveSteps,
		LoggingSteps:     c.Training.LoggingSteps,
		HeldOut:          job.HeldOut,
		EvalSteps:        c.Validation.EvalSteps,
		KeepBest:         c.Validation.Keep == "best",
	}
}

func (c *Config) announce(job Job, work model.Work, planner model.MemoryPlanner) {
	trained := "all weights"
	if work.LoRARank > 0 {
		trained = fmt.Sprintf("LoRA rank %d", work.LoRARank)
	}
	recomputation := ""
	if work.Recompute {
		recomputation = " with recomputation"
	}
	progress.Printf("%s: %d examples, %s, batches of %d, learning rate %.3g", job.Name, job.size(), trained, c.Schedule.BatchSize, c.Schedule.LR)
	progress.Printf("%s: micro-batches of %d tokens%s, in about %s of %s",
		job.Name, c.Training.MicroBatchTokens, recomputation, progress.GiB(planner.Needs(work)), progress.GiB(planner.Free))
}

func (c *Config) run(ctx context.Context, job Job, session Session) error {
	if job.KeepsReference {
		saveReference := func() error { return saveModel(filepath.Join(c.Out, stored.Reference), job.Start, session.Weights) }
		if err := ranks.OnRankZero(saveReference); err != nil {
			return err
		}
	}
	objective, err := job.Setup(ctx, session)
	if err != nil {
		return err
	}
	if job.large != nil {
		err = loop.TrainOn(ctx, session.Weights, objective, job.large.dataset, session.Settings, c.Out)
	} else {
		err = loop.Train(ctx, session.Weights, objective, job.Examples, session.Settings, c.Out)
	}
	if err != nil {
		return err
	}
	if job.Finish == nil {
		return nil
	}
	return job.Finish(ctx, session)
}

// save writes the trained model, which appears whole or not at all.
func (c *Config) save(job Job, weights *model.Model, final string) error {
	trained := *job.Start
	trained.Reward = job.Reward
	remember(&trained, policy.ProblemSet{}.With(job.Problems...), slices.ContainsFunc(job.Problems, isQuestion))
	config, _ := os.ReadFile(filepath.Join(c.Out, stored.Config)) // a model card can do without it
	return disk.WriteDir(final, func(dir string) error {
		if err := weights.Save(dir); err != nil {
			return err
		}
		if err := trained.Save(dir, string(config)); err != nil {
			return err
		}
		described := card.Read(dir)
		described.Sections[card.Command] = workdir.CommandLine(job.Name, job.Flags)
		if err := described.Write(dir); err != nil {
			return err
		}
		if job.KeepsReference {
			if err := os.Rename(filepath.Join(c.Out, stored.Reference), filepath.Join(dir, stored.Reference)); err != nil {
				return err
			}
		}
		return disk.Seal(dir, "")
	})
}
