package recipe

import (
	"errors"
	"io/fs"

	"fullstep/internal/input"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// versionKey, in a run's manifest, says which defaults the run began with. Version 1 did not record it. Its
// recipes had one fixed round and kept the last model, and a folder that it began goes on that way.
const (
	versionKey = "recipe-version"
	version    = "2"
)

func runManifest() workdir.Manifest {
	return workdir.NewManifest("run", nil, policy.Fingerprint{versionKey: version})
}

// keepVersion1 settles what is left to the recipe as version 1 did, if that began the run's folder.
func (r *Run) keepVersion1() error {
	manifest, err := workdir.ReadManifest(r.Out)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || manifest.Fixed[versionKey] != "" {
		return err
	}
	if r.sizesAdaptiveRounds() {
		return input.Errorf("--time-budget, --round-size and --max-rounds size adaptive rounds, and %s was begun by a release that had none; leave them out, or choose another --out", r.Out)
	}
	r.version1 = true
	r.Rounds = max(1, r.Rounds)
	if r.Keep == auto {
		r.Keep = "last"
	}
	r.resolveAuto()
	return nil
}
