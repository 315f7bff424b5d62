package recipe

// Which model a run leaves in final/.

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// baseName is the untouched model's name among the measurements, and its folder if it is the result.
const baseName = "base"

// choice says which model is the result.
type choice struct {
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
}

// best is the model with the highest validation accuracy. Of equals it is the latest that was kept.
func (r *results) best() *measurement {
	best := r.Models[0]
	for _, m := range r.Models {
		if m.Kept && m.merit() >= best.merit() {
			best = m
		}
	}
	return best
}

// lastKept is nil before any model has been measured.
func (r *results) lastKept() (last *measurement) {
	for _, m := range r.Models {
		if m.Kept {
			last = m
		}
	}
	return last
}

func (r *results) choose(keep string) (*measurement, choice) {
	last, best := r.lastKept(), r.best()
	switch {
	case keep == "last":
		return last, choice{last.Stage, "it is the last one kept"}
	case best.name == baseName:
		return best, choice{best.Stage, "no trained model did as well on validation"}
	}
	return best, choice{best.Stage, "it did best on validation"}
}

// testResult returns to the round and the policy of the result, and tests that if it has not been.
func (p *Pipeline) testResult(ctx context.Context, m *measurement) error {
	p.round = m.round
	p.policy = m.policy
	if m.tested() {
		return nil
	}
	return p.test(ctx, m)
}

// saveFinal copies the result to the top of the run's folder.
func (p *Pipeline) saveFinal(ctx context.Context, m *measurement) error {
	if m.name == baseName {
		save := func() error { return p.trainerConfig(baseName, "", p.Settings.SFT).SaveUntrained(ctx, p.machine) }
		if err := p.stage(ctx, baseName, testProblems, save); err != nil {
			return fmt.Errorf("saving the untouched model, which did best: %w", err)
		}
	}

	chosen := filepath.Join(p.folder(m.name), stored.Final)
	final := p.path(stored.Final)
	if _, err := workdir.Finished(final); err != nil || policy.SameWeights(chosen, final) {
		return err
	}
	if err := p.setAside(); err != nil {
		return err
	}
	return ranks.OnRankZero(func() error {
		return disk.WriteDir(final, func(dir string) error { return os.CopyFS(dir, os.DirFS(chosen)) })
	})
}
