package workdir

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"fullstep/internal/disk"
	"fullstep/internal/ranks"
)

// SetAsideDir is the folder of a run that keeps its outdated results.
const SetAsideDir = "set-aside"

// Archive moves a run's outdated results to set-aside/N, with a new N for each call of the program.
type Archive struct {
	Run string
	Dir string // the N in use, once there is one
}

// SetAside takes paths within the run, and passes over those that do not exist.
func (a *Archive) SetAside(names ...string) error {
	return ranks.OnRankZero(func() error {
		isTaken := func(name string) bool {
			return disk.Exists(filepath.Join(a.Run, name)) && disk.Exists(filepath.Join(a.Dir, name))
		}
		if slices.ContainsFunc(names, isTaken) {
			a.Dir = ""
		}
		for n := 1; a.Dir == ""; n++ {
			if dir := filepath.Join(a.Run, SetAsideDir, strconv.Itoa(n)); !disk.Exists(dir) {
				a.Dir = dir
			}
		}
		for _, name := range names {
			if err := move(filepath.Join(a.Run, name), filepath.Join(a.Dir, name)); err != nil {
				return err
			}
		}
		return nil
	})
}

// BringBack returns a stage's folder from a ChangedError's Earlier.
func (a *Archive) BringBack(earlier, name string) error {
	return ranks.OnRankZero(func() error { return move(filepath.Join(earlier, name), filepath.Join(a.Run, name)) })
}

func move(from, to string) error {
	if !disk.Exists(from) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	return os.Rename(from, to)
}

// findSetAside gives the set-aside/N that has the wanted work of the stage in dir, or "". It prefers the newest.
func findSetAside(ctx context.Context, dir string, wanted Manifest) (string, error) {
	run, stage := enclosingRun(dir)
	if run == "" {
		return "", nil
	}
	entries, _ := os.ReadDir(filepath.Join(run, SetAsideDir)) // there may be none
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return len(a.Name()) - len(b.Name()) })
	for _, entry := range slices.Backward(entries) {
		earlier := filepath.Join(run, SetAsideDir, entry.Name())
		candidate := filepath.Join(earlier, stage)
		found, err := ReadManifest(candidate)
		if err != nil || !holdsWork(candidate) {
			continue
		}
		changes, err := changesIn(ctx, candidate, found, wanted)
		if err != nil || changes == nil {
			return earlier, err
		}
	}
	return "", nil
}

// enclosingRun finds the run that dir is a stage of, and dir's path within it. Both are "" if there is none.
func enclosingRun(dir string) (run, stage string) {
	for run = filepath.Clean(dir); run != filepath.Dir(run); {
		stage = filepath.Join(filepath.Base(run), stage)
		run = filepath.Dir(run)
		if manifest, err := ReadManifest(run); err == nil && manifest.Fixed["verb"] == "run" {
			return run, stage
		}
	}
	return "", ""
}
