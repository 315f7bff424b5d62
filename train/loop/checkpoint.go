package loop

import (
	"errors"
	"fmt"
	"path/filepath"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
)

const (
	stateFormat     = 1
	stateFile       = "state.json"
	optimizerFile   = "optimizer.safetensors"
	keptCheckpoints = 2
)

// state is what a checkpoint holds besides weights and moments.
type state struct {
	Format  int    `json:"format"`
	Step    int    `json:"step"`    // steps taken; with Seed it fixes the order of all later batches
	Updates int    `json:"updates"` // of the weights; an on-policy step may make several, or none
	Seed    uint64 `json:"seed"`
	Window  window `json:"metrics_window"`

	Unlogged bool `json:"unlogged,omitempty"` // the last step has yet to be validated and logged
}

func (t *trainer) save() error {
	t.state.Format = stateFormat
	t.state.Seed = t.plan.Seed
	t.savedStep = t.state.Step
	return ranks.OnRankZero(t.write)
}

func (t *trainer) write() (err error) {
	defer device.Recover(&err)
	err = disk.WriteDir(checkpoints.StepDir(t.dir, t.state.Step), func(dir string) error {
		if err := t.learner.save(dir); err != nil {
			return err
		}
		if auxiliary := t.objective.Auxiliary; auxiliary != nil {
			if err := t.auxiliary.save(filepath.Join(dir, auxiliary.Name)); err != nil {
				return err
			}
		}
		if err := disk.WriteJSON(filepath.Join(dir, stateFile), t.state); err != nil {
			return err
		}
		return disk.Seal(dir, "")
	})
	if err != nil {
		return fmt.Errorf("saving step %d: %w", t.state.Step, err)
	}
	return checkpoints.Prune(t.dir, keptCheckpoints)
}

// resume has rank 0 go first. It sets damaged checkpoints aside, so the others find the one that it took.
func (t *trainer) resume() error {
	err := ranks.OnRankZero(func() error {
		if err := t.restoreNewest(); err != nil {
			return err
		}
		return t.rewindMetrics()
	})
	if err != nil || ranks.IsRankZero() {
		return err
	}
	return t.restoreNewest()
}

// restoreNewest loads the newest checkpoint that is whole. Damaged ones are renamed, not deleted.
func (t *trainer) restoreNewest() error {
	steps, err := checkpoints.Steps(t.dir)
	if err != nil {
		return err
	}
	halfRestored := false
	for i, step := range steps {
		dir := checkpoints.StepDir(t.dir, step)
		_, err := disk.CheckSeal(dir)
		if err == nil {
			err = t.restore(dir)
			halfRestored = err != nil
		}
		if err == nil {
			progress.Printf("resuming from %s", dir)
			break
		}
		if errors.Is(err, checkpoints.ErrLaterFormat) {
			return err
		}
		if i == len(steps)-1 && halfRestored || !ranks.IsRankZero() {
			return input.Errorf("%s cannot be resumed: %w. Move it away to start from the beginning", dir, err)
		}
		if err := disk.MoveDamaged(dir, err); err != nil {
			return err
		}
	}
	t.savedStep = t.state.Step
	return nil
}

func (t *trainer) restore(dir string) (err error) {
	defer device.Recover(&err)
	t.state = state{}
	path := filepath.Join(dir, stateFile)
	if err := disk.ReadJSON(path, &t.state); err != nil {
		return err
	}
	if err := checkpoints.CheckFormat(path, t.state.Format, stateFormat); err != nil {
		return err
	}
	if auxiliary := t.objective.Auxiliary; auxiliary != nil {
		if err := t.auxiliary.restore(filepath.Join(dir, auxiliary.Name)); err != nil {
			return err
		}
	}
	return t.learner.restore(dir)
}
