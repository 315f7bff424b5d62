package recipe

// The stages that train a model. Each starts from the policy so far.

import (
	"context"

	"fullstep/data"
	"fullstep/prm"
	"fullstep/train/internal/workdir"
	"fullstep/train/rl"
	"fullstep/train/trainer"
)

// SFT trains the policy on the right samples in a file, with the --sft- settings.
func (p *Pipeline) SFT(ctx context.Context, name, samples string) error {
	return p.sft(ctx, name, roundProblems, samples, &p.Settings.SFT, solving())
}

// targets leaves out the answer line under a verifier of the user's, except in a stage that an earlier release began.
func (r Run) targets(folder string) trainer.Targets {
	manifest, err := workdir.ReadManifest(folder)
	predatesTheFlag := err == nil && manifest.Fixed["answer-line"] == ""
	if r.Targets.AnswerLine == auto && !r.UsesMath() && !predatesTheFlag {
		return trainer.Targets{AnswerLine: "off"}
	}
	return r.Targets
}

func solving() trainer.SFT { return trainer.SFT{Learn: []string{"solve"}} }

func (p *Pipeline) sft(ctx context.Context, name string, size problemCount, rows string, schedule *trainer.Schedule, sft trainer.SFT) error {
	return p.trainPolicy(ctx, name, size, schedule, func(name string) error {
		sft.Config = p.trainerConfig(name, rows, *schedule)
		sft.Targets = p.Settings.targets(sft.Config.Out)
		return sft.Run(ctx, p.machine)
	})
}

// DPO trains the policy on a file of pairs, with the --dpo- settings and the chosen loss.
func (p *Pipeline) DPO(ctx context.Context, name, pairs string) error {
	if p.Settings.Preference.Variant().WeightsSteps {
		parsed, _, err := data.Read(ctx, data.Input{Data: pairs}, data.ParsePair)
		if err != nil {
			return err
		}
		spread, concern := p.Settings.Preference.WeightSpread(parsed)
		p.results.WeightSpread = spread
		p.results.note(concern)
	}
	return p.dpo(ctx, name, roundProblems, pairs)
}

func (p *Pipeline) dpo(ctx context.Context, name string, size problemCount, pairs string) error {
	return p.trainPolicy(ctx, name, size, &p.Settings.DPO, func(name string) error {
		dpo := trainer.DPO{Config: p.trainerConfig(name, pairs, p.Settings.DPO), Preference: p.Settings.Preference, Reference: "start"}
		return dpo.Run(ctx, p.machine)
	})
}

// RL trains the policy on its own samples of the training problems, with the --ppo- settings. The
// rewards are the reward model's if this round has trained one, and else the verifier's.
func (p *Pipeline) RL(ctx context.Context, algorithm rl.Algorithm) error {
	return p.rl(ctx, algorithm, &p.Settings.PPO, func(*trainer.Config) {})
}

func (p *Pipeline) rl(ctx context.Context, algorithm rl.Algorithm, schedule *trainer.Schedule, adjust func(*trainer.Config)) error {
	s := p.Settings
	config := rl.Config{
		RewardModel:  p.rewardModel(),
		RewardConfig: s.Reinforcing.RewardConfig,
		Updates:      s.Reinforcing.Updates,
		Decoding:     s.Decoding,
		MaxSamples:   s.Sparing.MaxSamples,
		Grading:      s.Grading,
	}
	config.Decoding.Samples = s.onPolicySamples()
	if !p.hasRewardModel {
		config.RewardModel.RewardModel = ""
		config.RewardConfig.AnswerWeight = 0 // the answer is all the reward already
	}
	return p.trainPolicy(ctx, algorithm.Name(), roundProblems, schedule, func(name string) error {
		config.Trainer = p.trainerConfig(name, p.path(p.roundFile), *schedule)
		adjust(&config.Trainer)
		return rl.Trainer{Config: config, Algorithm: algorithm}.Run(ctx, p.machine)
	})
}

// TrainRewardModel labels the samples' steps, and trains a reward model on them in the folder prm. It checks
// the model on samples of validation problems. A round can call it once.
func (p *Pipeline) TrainRewardModel(ctx context.Context, samples string) error {
	labelled, counts, err := p.label(ctx, "label", roundProblems, samples)
	if err != nil {
		return err
	}
	p.results.Labels = &counts
	if p.adaptive() { // which spares the time, and holds out some of its own problems instead
		return p.trainRewardModel(ctx, labelled, "")
	}
	checks, err := p.sampleValidation(ctx)
	if err != nil {
		return err
	}
	if checks, _, err = p.label(ctx, "label-validation", rewardChecks, checks); err != nil {
		return err
	}
	return p.trainRewardModel(ctx, labelled, checks)
}

func (p *Pipeline) trainRewardModel(ctx context.Context, rows, heldOut string) error {
	training := trainer.RewardModel{Config: p.trainerConfig("prm", rows, p.Settings.PRM), Design: p.Settings.Design}
	training.Config.Validation.EvalData = heldOut
	var report prm.Report
	err := p.stage(ctx, "prm", roundProblems, func() (err error) {
		report, err = training.Run(ctx, p.machine)
		return err
	})
	if err != nil {
		return err
	}
	p.hasRewardModel = true
	if kind, _ := prm.FindKind(training.Design.Kind); kind.HasHead || kind.HasReference && !kind.Compares { // Design.Check has found it
		p.stepScorer = p.rewardModel()
	}
	p.results.RewardModel = &report
	p.results.note(report.Concern())
	return nil
}

func (p *Pipeline) trainerConfig(name, rows string, own trainer.Schedule) trainer.Config {
	s := p.Settings
	schedule := s.schedule(own)
	cost := p.costs[p.inRound(name)]
	cost.schedule = &schedule
	p.costs[p.inRound(name)] = cost
	config := trainer.DefaultConfig()
	config.Source = p.policy
	config.Input.Data = rows
	config.Out = p.folder(name)
	config.Schedule = schedule
	config.Training = s.Training
	config.Seed = s.Seed
	if s.DryRun { // a pilot times one epoch
		config.Schedule.Epochs = 1
		config.Schedule.MaxSteps = 0
	}
	return config
}
