package workdir

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
)

// Claim locks dir for the work that wanted describes, and refuses a folder that holds other work. One that
// has no finished work takes new settings. A new folder is refused if it has a model, or any of the names
// that the work writes. Claim returns the manifest that is there.
func Claim(ctx context.Context, dir string, wanted Manifest, writes ...string) (found Manifest, release func(), err error) {
	release = func() {} // only rank 0 holds the lock
	var changed ChangedError
	err = ranks.OnRankZero(func() error {
		unlock, err := disk.Lock(dir)
		if err != nil {
			return err
		}
		release = unlock
		changed, err = take(ctx, dir, wanted, writes)
		return err
	})
	if err == nil {
		found, err = agree(dir, wanted, changed)
	}
	if err != nil {
		release()
		return found, nil, err
	}
	wanted.grader.recordIn(dir)
	return found, release, nil
}

// take makes wanted the folder's manifest, or else says what has changed.
func take(ctx context.Context, dir string, wanted Manifest, writes []string) (none ChangedError, _ error) {
	path := filepath.Join(dir, stored.Manifest)
	if !disk.Exists(path) {
		if err := refuseForeignResults(dir, slices.Concat(writes, wanted.grader.writes())); err != nil {
			return none, err
		}
		return none, disk.WriteJSON(path, wanted)
	}

	found, err := ReadManifest(dir)
	if err != nil {
		return none, err
	}
	changes, err := changesIn(ctx, dir, found, wanted)
	if err != nil {
		return none, err
	}
	if changes == nil {
		return none, wanted.grader.adopt(dir, found, wanted)
	}
	earlier, err := findSetAside(ctx, dir, wanted)
	if err != nil || earlier != "" || found.Fixed["verb"] != wanted.Fixed["verb"] || holdsWork(dir) {
		return ChangedError{dir, changes, earlier}, err
	}
	for _, name := range []string{stored.ReferenceLogProbs, verdictsFile, graderFailedFile, journalsDir} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return none, err
		}
	}
	return none, disk.WriteJSON(path, wanted)
}

// agree gives every rank what rank 0 found, and holds each one's own inputs to the manifest.
func agree(dir string, wanted Manifest, changed ChangedError) (Manifest, error) {
	byRank, err := ranks.Gather(func() (ChangedError, error) { return changed, nil })
	if err != nil {
		return Manifest{}, err
	}
	found, err := ReadManifest(dir)
	if err != nil {
		return found, err
	}
	changed = byRank[0]
	if changed.Changes == nil {
		changed = ChangedError{Dir: dir, Changes: compare(found, wanted)}
	}
	if changed.Changes != nil {
		return found, input.Errorf("%w", &changed)
	}
	return found, nil
}

// changesIn lists what keeps the work in dir from being the wanted work.
func changesIn(ctx context.Context, dir string, found, wanted Manifest) ([]string, error) {
	if wanted.grader.mayBeMended(dir) {
		found = withGraderOf(found, wanted)
	}
	if changes := compare(found, wanted); changes != nil {
		return changes, nil
	}
	return wanted.grader.changedVerdicts(ctx, dir)
}

// holdsWork reports whether new settings would outdate anything in dir that took time to make.
func holdsWork(dir string) bool {
	steps, err := checkpoints.Steps(dir)
	pieces, _ := os.ReadDir(filepath.Join(dir, piecesDir))
	if err != nil || len(steps)+len(pieces) > 0 {
		return true
	}
	results := []string{stored.Final, stored.Best, stored.Rows, stored.Trace, stored.Results, "fold-0"}
	return slices.ContainsFunc(results, func(name string) bool { return disk.Exists(filepath.Join(dir, name)) })
}

// refuseForeignResults keeps a new run from resuming, pruning or replacing what another program saved.
func refuseForeignResults(dir string, writes []string) error {
	steps, err := checkpoints.Steps(dir)
	if err != nil {
		return err
	}
	const refusal = "%s holds results that this verb did not make (%s); choose another --out"
	if len(steps) > 0 {
		return input.Errorf(refusal, dir, "checkpoints")
	}
	for _, name := range append([]string{stored.Final, stored.Config}, writes...) {
		if disk.Exists(filepath.Join(dir, name)) {
			return input.Errorf(refusal, dir, name)
		}
	}
	return nil
}

// Finished reports whether a result is at path. One that is damaged is moved away, to be made again.
func Finished(path string) (bool, error) {
	err := ranks.OnRankZero(func() error {
		_, err := disk.Intact(path)
		return err
	})
	return disk.Exists(path), err
}
