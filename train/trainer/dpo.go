package trainer

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
	"fullstep/internal/skipped"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/train/loop"
)

// DPO trains a policy on preference pairs.
type DPO struct {
	Config     Config     `embed:""`
	Preference Preference `embed:""`
	Reference  string     `enum:"start,rows" default:"start" help:"The reference model: start is the model that training starts from; rows takes the sums that logprobs added, from any model."`
}

// DefaultDPO returns the command's defaults.
func DefaultDPO() DPO { return settings.Default[DPO]() }

var dpoDefaults = Defaults{
	LoRA:       Schedule{LR: 5e-5, BatchSize: 16},
	AllWeights: Schedule{LR: 1e-6, BatchSize: 16},
}

// Run trains, and leaves the model in Config.Out/final.
func (s DPO) Run(ctx context.Context, machine *policy.Machine) error {
	job, err := s.Job(ctx)
	if err != nil {
		return err
	}
	return s.Config.Train(ctx, machine, job)
}

// Job reads and encodes the pairs.
func (s *DPO) Job(ctx context.Context) (Job, error) {
	s.Preference = s.Preference.Resolved()
	if err := s.check(); err != nil {
		return Job{}, err
	}
	pairs, err := ReadData(ctx, s.Config, s.readPairs)
	if err != nil {
		return Job{}, err
	}
	job := Job{Name: "dpo", Flags: s, Inputs: []policy.Fingerprint{pairs.Fingerprint}}
	if job.Start, err = s.Config.Resolve(ctx, dpoDefaults); err != nil {
		return job, err
	}
	if s.Preference.Variant().WeightsSteps {
		if spread, concern := s.Preference.WeightSpread(pairs.Training); concern == "" {
			progress.Printf("dpo: the steps' weights are 1 ± %.3f", spread)
		} else {
			progress.Warnf("%s", concern)
		}
	}
	if job.Examples, job.Problems, err = s.encode(job.Start, pairs.Training); err != nil {
		return job, err
	}
	if job.HeldOut, _, err = s.encode(job.Start, pairs.HeldOut); err != nil {
		return job, err
	}
	job.Setup = func(ctx context.Context, session Session) (loop.Objective, error) {
		if s.Reference == "rows" || s.Preference.Variant().ReferenceFree {
			return s.Preference.Objective(), nil
		}
		return s.Preference.Objective(), s.Config.fillReference(ctx, session, job.Examples)
	}
	return job, nil
}

func (s *DPO) check() error {
	if err := settings.Check(s); err != nil {
		return err
	}
	if s.Reference == "rows" && s.Preference.Variant().WeightsSteps && loss.Weighting(s.Preference.StepWeights) == loss.Released {
		return input.Errorf("--step-weights released needs each token's reference, and the rows have only sums; use --reference start")
	}
	return s.Preference.Check()
}

// fillReference runs the pairs through the model before it is trained, so that no second model is ever in memory.
func (c *Config) fillReference(ctx context.Context, session Session, examples []loop.Example) error {
	if err := loop.FillReference(ctx, session.Weights, examples, session.Settings, c.Out); err != nil {
		return err
	}
	return loop.FillHeldOutReference(ctx, session.Weights, session.Settings)
}

// readPairs also takes rows that list several responses with their "rewards".
func (s *DPO) readPairs(ctx context.Context, in data.Input) ([]data.Pair, string, error) {
	var tied skipped.Rows
	byRow, digest, err := data.Read(ctx, in, func(row data.Row) ([]data.Pair, error) {
		rows, err := data.PairsIn(row)
		if err != nil {
			return nil, err
		}
		if rows == nil {
			tied.Add(row, `whose "rewards" are all equal`)
		}
		return lists.MapErr(rows, s.parsePair)
	})
	if err != nil {
		return nil, "", err
	}
	return slices.Concat(byRow...), digest, tied.Report(len(byRow))
}

func (s *DPO) parsePair(row data.Row) (data.Pair, error) {
	pair, err := data.ParsePair(row)
	if err != nil {
		return pair, err
	}
	variant := s.Preference.Variant()
	if variant.SingleStep {
		pair.Chosen.Finished = false
		pair.Rejected.Finished = false
	}
	if variant.WeightsSteps && (pair.ChosenRewards == nil || pair.RejectedRewards == nil) {
		return pair, row.Errorf(`--loss %s needs "chosen_step_rewards" and "rejected_step_rewards"; make the pairs with score and pairs, or use --loss dpo`, variant.Name)
	}
	return pair, nil
}

func (s *DPO) encode(start *policy.Checkpoint, pairs []data.Pair) (examples []loop.Example, problems []data.Prompt, err error) {
	var leftOut skipped.Rows
	for _, pair := range pairs {
		rows, reason, err := start.EncodeForTraining(pair.Row, s.Config.Training.MaxLength, pair.Prompt, pair.Chosen, pair.Rejected)
		if err != nil {
			return nil, nil, err
		}
		if reason != "" {
			leftOut.Add(pair.Row, reason)
			continue
		}
		example := s.Preference.Example(rows, pair.ChosenRewards, pair.RejectedRewards, pair.Row.Place())
		if s.Reference == "rows" {
			if err := useStoredReference(pair.Row, example); err != nil {
				return nil, nil, err
			}
		}
		examples = append(examples, example)
		problems = append(problems, pair.Prompt)
	}
	return examples, problems, leftOut.Report(len(pairs))
}

// useStoredReference puts each side's whole sum on its first token. The losses only add tokens up.
func useStoredReference(row data.Row, example loop.Example) error {
	for side, column := range []string{"ref_chosen_logps", "ref_rejected_logps"} {
		var sum float64
		if err := row.Get(column, &sum); err != nil {
			return err
		}
		example.Targets[side].Reference = []float64{sum}
	}
	return nil
}
