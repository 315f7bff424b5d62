package trainer

import (
	"cmp"
	"context"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/defaults"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/internal/workdir"
	"fullstep/train/loop"
)

// RewardModel trains a reward model of any kind. Package prm says how each kind reads its rows.
type RewardModel struct {
	Config Config     `embed:""`
	Design prm.Design `embed:""`
}

// DefaultRewardModel returns the command's defaults.
func DefaultRewardModel() RewardModel { return settings.Default[RewardModel]() }

var (
	headDefaults = defaultsFrom(defaults.RewardHead)
	// For the kinds that answer in words.
	wordDefaults = defaultsFrom(defaults.RewardWords)
)

// Run trains, and reports how the model does on held-out problems. It leaves the model in
// Config.Out/final, or one in Config.Out/fold-N/final for each fold.
func (s RewardModel) Run(ctx context.Context, machine *policy.Machine) (prm.Report, error) {
	report, err := s.train(ctx, machine)
	if err != nil {
		return report, err
	}
	for _, line := range report.Lines() {
		progress.Printf("prm: %s", line)
	}
	if concern := report.Concern(); concern != "" {
		progress.Warnf("%s", concern)
	}
	return report, nil
}

func (s RewardModel) train(ctx context.Context, machine *policy.Machine) (none prm.Report, _ error) {
	if err := settings.Check(&s); err != nil {
		return none, err
	}
	if err := s.Design.Check(); err != nil {
		return none, err
	}
	rows, err := ReadData(ctx, s.Config, readRows)
	if err != nil {
		return none, err
	}
	kind, _ := prm.FindKind(s.Design.Kind) // Check has
	defaults := wordDefaults
	switch {
	case kind.HasHead:
		defaults = headDefaults
	case kind.HasReference:
		defaults = dpoDefaults
	default: // its verdict is read where a thinking model would start its thought
		s.Config.Source.Thinking = cmp.Or(s.Config.Source.Thinking, "off")
	}
	start, err := s.Config.Resolve(ctx, defaults)
	if err != nil {
		return none, err
	}
	datasets, err := s.Design.Datasets(prm.TrainingInput{
		Base:      start,
		Name:      s.Config.Input.Data,
		Rows:      rows.Training,
		HeldOut:   rows.HeldOut,
		MaxLength: s.Config.Training.MaxLength,
		Validates: s.Config.Validation.requested(),
	})
	if err != nil {
		return none, err
	}
	job := Job{Name: "prm", Inputs: []policy.Fingerprint{rows.Fingerprint}, Start: start, KeepsReference: kind.HasReference}
	if s.Design.Folds == 1 {
		return s.trainOne(ctx, machine, job, datasets[0])
	}

	_, release, err := workdir.Claim(ctx, s.Config.Out, workdir.NewManifest("prm", &s.Design), stored.Results)
	if err != nil {
		return none, err
	}
	defer release()
	var reports []prm.Report
	for fold, dataset := range datasets {
		one := s
		one.Config.Out = prm.FoldDir(s.Config.Out, fold)
		report, err := one.trainOne(ctx, machine, job, dataset)
		if err != nil {
			return none, err
		}
		reports = append(reports, report)
	}
	total := prm.MergeFolds(reports)
	return total, workdir.WriteJSON(filepath.Join(s.Config.Out, stored.Results), total)
}

// trainOne keeps the report in the folder, so that a finished run can give it again.
func (s RewardModel) trainOne(ctx context.Context, machine *policy.Machine, job Job, dataset prm.Dataset) (prm.Report, error) {
	job.Flags = &s
	job.Reward = &dataset.Info
	job.Head = dataset.Head
	job.Examples = lists.Map(dataset.Examples, loopExample)
	job.HeldOut = lists.Map(dataset.Validation, loopExample)
	job.Problems = lists.Map(dataset.Examples, func(e prm.Example) data.Prompt { return e.Problem })
	job.Setup = func(ctx context.Context, session Session) (loop.Objective, error) {
		if dataset.Start != nil {
			if err := dataset.Start(ctx, session.Weights, session.Settings.MicroBatchTokens); err != nil {
				return loop.Objective{}, err
			}
		}
		switch dataset.Loss {
		case prm.StepLabelLoss:
			return loop.StepLabels(), nil
		case prm.TokenLoss:
			return loop.SFT(), nil
		}
		return loop.Preference{Beta: s.Design.JudgeBeta}.Objective(), s.Config.fillReference(ctx, session, job)
	}
	job.Finish = func(ctx context.Context, session Session) error {
		report, err := dataset.Measure(ctx, session.Weights, session.Settings.MicroBatchTokens)
		if err != nil {
			return err
		}
		return workdir.WriteJSON(filepath.Join(s.Config.Out, stored.Results), report)
	}
	if err := s.Config.Train(ctx, machine, job); err != nil {
		return prm.Report{}, err
	}
	return prm.ReadReport(s.Config.Out)
}

func loopExample(e prm.Example) loop.Example {
	example := loop.NewExample(e.Rows, e.Place)
	example.Targets[0].Labels = e.Labels
	return example
}
