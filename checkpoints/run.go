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

	"fullstep/internal/disk"
)

const stepPrefix = "checkpoint-"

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
		if err := disk.Remove(StepDir(dir, step)); err != nil {
			return err
		}
	}
	return nil
}
