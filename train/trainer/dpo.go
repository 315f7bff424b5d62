package trainer

import (
	"context"

	"fullstep/data"
	"fullstep/internal/defaults"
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

var dpoDefaults = defaultsFrom(defaults.DPO)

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
	rows, err := ReadData(ctx, s.Config, readRows)
	if err != nil {
		return Job{}, err
	}
	deviations, err := s.checkPairs(ctx, rows.Training)
	if err != nil {
		return Job{}, err
	}
	if _, err := s.checkPairs(ctx, rows.HeldOut); err != nil {
		return Job{}, err
	}
	job := Job{Name: "dpo", Flags: s, Inputs: []policy.Fingerprint{rows.Fingerprint}}
	if job.Start, err = s.Config.Resolve(ctx, dpoDefaults); err != nil {
		return job, err
	}
	if s.Preference.Variant().WeightsSteps {
		if spread, concern := s.Preference.spreadOf(deviations); concern == "" {
			progress.Printf("dpo: the steps' weights are 1 ± %.3f", spread)
		} else {
			progress.Warnf("%s", concern)
		}
	}

	if err := job.encodeFiles(ctx, rows, s.encoder(job.Start)); err != nil {
		return job, err
	}
	job.Setup = func(ctx context.Context, session Session) (loop.Objective, error) {
		if s.Reference == "rows" || s.Preference.Variant().ReferenceFree {
			return s.Preference.Objective(), nil
		}
		return s.Preference.Objective(), s.Config.fillReference(ctx, session, job)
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
func (c *Config) fillReference(ctx context.Context, session Session, job Job) (err error) {
	if job.large != nil {
		job.large.dataset, err = loop.WithReference(ctx, session.Weights, job.large.dataset, session.Settings, c.Out)
	} else {
		err = loop.FillReference(ctx, session.Weights, job.Examples, session.Settings, c.Out)
	}
	if err != nil {
		return err
	}
	return loop.FillHeldOutReference(ctx, session.Weights, session.Settings)
}

// checkPairs parses every row. If the loss weights steps, it says how far each side's weights are from 1.
func (s *DPO) checkPairs(ctx context.Context, rows []data.Row) (deviations []float64, err error) {
	var tied skipped.Rows
	weightsSteps := s.Preference.Variant().WeightsSteps
	parse := func(i int) ([]data.Pair, error) { return s.pairsIn(rows[i]) }
	err = lists.InParallel(ctx, len(rows), parse, func(i int, pairs []data.Pair) error {
		if pairs == nil {
			tied.Add(rows[i], `whose "rewards" are all equal`)
		}
		if weightsSteps {
			deviations = append(deviations, s.Preference.deviations(pairs)...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return deviations, tied.Report(len(rows))
}

// pairsIn also takes a row that lists several responses with their "rewards".
func (s *DPO) pairsIn(row data.Row) ([]data.Pair, error) {
	rows, err := data.PairsIn(row)
	if err != nil {
		return nil, err
	}
	return lists.MapErr(rows, s.parsePair)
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

// encoder makes a record of each row's pairs.
func (s *DPO) encoder(start *policy.Checkpoint) fileEncoder {
	encode := func(pair data.Pair) (encoded, error) {
		sequences, reason, err := start.EncodeForTraining(pair.Row, s.Config.Training.MaxLength, pair.Prompt, pair.Chosen, pair.Rejected)
		e := encoded{row: pair.Row, problem: pair.Prompt, skipped: reason}
		if sequences == nil {
			return e, err
		}
		e.example = s.Preference.Example(sequences, pair.ChosenRewards, pair.RejectedRewards, pair.Row.Place())
		if s.Reference == "rows" {
			return e, useStoredReference(pair.Row, e.example)
		}
		return e, nil
	}
	return func(rows []data.Row) (int, recordEncoder, error) {
		return len(rows), func(record int) ([]encoded, error) {
			pairs, err := s.pairsIn(rows[record])
			if err != nil {
				return nil, err
			}
			return lists.MapErr(pairs, encode)
		}, nil
	}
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
