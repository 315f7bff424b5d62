package checkpoints

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

const stepPrefix = "checkpoint-"

// Lock creates a run's folder, reserves it for this caller and clears what a killed run left in it.
// The lock ends with the process, so there is never a stale one to remove.
func Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, unwritable(dir, err)
	}
	lock := flock.New(filepath.Join(dir, ".lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, errors.ErrUnsupported):
		progress.Warnf("%s is on a file system without locks; take care that only one run uses it", dir)
	case err != nil:
		return nil, unwritable(dir, err)
	case !locked:
		return nil, input.Errorf("%s is in use by another run; wait for it to end, or choose another --out", dir)
	}
	tidy(dir)
	return func() { _ = lock.Close() }, nil
}

// StepDir is the folder of the checkpoint taken after step.
func StepDir(dir string, step int) string {
	return filepath.Join(dir, stepPrefix+strconv.Itoa(step))
}

// Steps lists the steps that have a checkpoint in dir, newest first. A missing folder has none.
func Steps(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing checkpoints: %w", err)
	}
	var steps []int
	for _, entry := range entries {
		step, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), stepPrefix))
		if err != nil || step < 0 || entry.Name() != stepPrefix+strconv.Itoa(step) {
			continue
		}
		if info, err := os.Stat(StepDir(dir, step)); err == nil && info.IsDir() {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	slices.Reverse(steps)
	return steps, nil
}

// Prune deletes all but the newest keep checkpoints; with 0 it deletes them all.
func Prune(dir string, keep int) error {
	steps, err := Steps(dir)
	if err != nil {
		return err
	}
	for _, step := range slices.Backward(steps[min(max(keep, 0), len(steps)):]) {
		// Renamed first, so that a half-deleted folder never passes for a checkpoint.
		doomed := temporaryName(StepDir(dir, step))
		if err := os.Rename(StepDir(dir, step), doomed); err != nil {
			return err
		}
		if err := os.RemoveAll(doomed); err != nil {
			return err
		}
	}
	return nil
}
