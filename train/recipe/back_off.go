package recipe

import (
	"context"
	"fmt"
	"strconv"

	"fullstep/internal/progress"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
	"fullstep/train/trainer"
)

const (
	retries       = 2
	backOffFactor = 3
)

// trainPolicy runs a stage whose result is the policy from then on. Train is given the stage's name. Schedule
// points to the settings that train reads, so that the learning rate can be lowered there.
//
// In an adaptive recipe the result is validated. If it is clearly worse, the stage is done again in
// name-retry-N with a lower learning rate, which later rounds keep. If every try is worse, the policy stays as it was.
// Under --time-budget there is no retry, which would take as long again: the next round has the lower rate.
func (p *Pipeline) trainPolicy(ctx context.Context, name string, size problemCount, schedule *trainer.Schedule, train func(name string) error) error {
	start := p.policy
	for try := range 1 + retries {
		attempt := name
		if try > 0 {
			attempt = fmt.Sprintf("%s-retry-%d", name, try)
		}
		if err := p.stage(ctx, attempt, size, func() error { return train(attempt) }); err != nil {
			return err
		}
		p.policy = policy.Source{Model: p.folder(attempt), Base: p.base}
		p.lastTrained = attempt
		if !p.validatesStages {
			return nil
		}

		m, err := p.validate(ctx, attempt)
		if err != nil || !m.clearlyWorse() {
			return err
		}
		m.Kept = false
		p.policy = start
		used, err := learningRateOf(p.folder(attempt))
		if err != nil {
			return err
		}
		schedule.LR = used / backOffFactor
		progress.Printf("%s: %s, so the model is not kept, and the learning rate falls to %.3g", m.Stage, m.Validation.movement(), schedule.LR)
		if p.Settings.TimeBudget > 0 {
			return nil
		}
	}
	p.note("%s lowered validation %s at %d learning rates, so the run went on without it", p.inRound(name), p.results.meritName(), 1+retries)
	return nil
}

// clearlyWorse is a fall of more than one standard error, which is half the radius of a 95% interval.
func (m *measurement) clearlyWorse() bool {
	gain := m.Validation.Gain
	standardError := (gain.High - gain.Low) / 4
	return gain.Value < -standardError
}

// learningRateOf is the one that a training stage used, which may have been its default.
func learningRateOf(folder string) (float64, error) {
	manifest, err := workdir.ReadManifest(folder)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(manifest.Fixed["lr"], 64)
}
