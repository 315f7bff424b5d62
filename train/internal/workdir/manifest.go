// Package workdir owns the folders that work is done in. It makes work resumable, and keeps work that
// was begun with other settings from being mixed with it or replaced.
//
// A folder's stage.json is its [Manifest]: every setting and input that the result depends on. [Claim]
// locks the folder and compares manifests. A [Job] then does row-to-row work in pieces, each of which is
// saved as it is finished, and may be done by another rank or shard.
package workdir

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/ranks"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/policy"
)

const manifestFormat = 1

// Manifest is what a folder remembers of the work in it.
type Manifest struct {
	Format int `json:"format"`

	// Fixed is every setting and input that the result depends on, by flag name. A value is its fmt.Sprint,
	// so changing a setting's type, or giving it a String method, sets users' stored work aside.
	Fixed map[string]string `json:"fixed"`

	// Automatic choices, kept so that a resumed run makes the same ones.
	MicroBatchTokens int `json:"micro_batch_tokens,omitempty"`
	PieceSize        int `json:"piece_size,omitempty"`
}

// NewManifest fixes the verb, the fingerprints of its inputs, and all its flags but those tagged free.
// Flags points to a settings struct, or is nil.
func NewManifest(verb string, flags any, inputs ...policy.Fingerprint) Manifest {
	fixed := map[string]string{}
	if flags != nil {
		for _, flag := range settings.Flags(flags) {
			if value := reflect.Indirect(flag.Target); value.IsValid() && !flag.Tag.Has("free") {
				fixed[flag.Name] = fmt.Sprint(value)
			}
		}
	}
	for _, fingerprint := range inputs {
		maps.Copy(fixed, fingerprint)
	}
	fixed["verb"] = verb
	return Manifest{Format: manifestFormat, Fixed: fixed}
}

// ChangedError says that a folder holds work that was begun with other settings.
type ChangedError struct {
	Dir     string
	Changes []string
}

func (e *ChangedError) Error() string {
	return fmt.Sprintf("%s holds work begun with other settings: %s. Restore them to resume it, or choose another --out", e.Dir, e.Summary())
}

// Summary lists the changes.
func (e *ChangedError) Summary() string { return strings.Join(e.Changes, "; ") }

// Claim locks dir for the work that wanted describes, and refuses a folder that holds other work.
// It returns the manifest that is there, which is wanted if the folder is new. A new folder is refused if it has
// a model, or any of the names that the work writes.
func Claim(dir string, wanted Manifest, writes ...string) (found Manifest, release func(), err error) {
	path := filepath.Join(dir, stored.Manifest)
	release = func() {} // only rank 0 holds the lock
	err = ranks.OnRankZero(func() error {
		unlock, err := disk.Lock(dir)
		if err != nil {
			return err
		}
		release = unlock
		if disk.Exists(path) {
			return nil
		}
		if err := refuseForeignResults(dir, writes); err != nil {
			return err
		}
		return disk.WriteJSON(path, wanted)
	})
	if err == nil {
		found, err = ReadManifest(dir)
	}
	if err == nil {
		err = compare(dir, found, wanted)
	}
	if err != nil {
		release()
		return found, nil, err
	}
	return found, release, nil
}

// ReadManifest reads a folder's.
func ReadManifest(dir string) (Manifest, error) {
	path := filepath.Join(dir, stored.Manifest)
	var m Manifest
	if err := disk.ReadJSON(path, &m); err != nil {
		return m, err
	}
	// The training stages of a format 1 recipe may have left --keep empty, which meant last.
	if keep, recorded := m.Fixed["keep"]; recorded && keep == "" {
		m.Fixed["keep"] = "last"
	}
	return m, checkpoints.CheckFormat(path, m.Format, manifestFormat)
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

func compare(dir string, found, wanted Manifest) error {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(wanted.Fixed)) {
		// A setting that the folder lacks came with a later release, and must not lock its work away.
		before, recorded := found.Fixed[name]
		if !recorded || before == wanted.Fixed[name] {
			continue
		}
		label := "--" + name
		if name == "verb" {
			label = "the verb"
		}
		changes = append(changes, fmt.Sprintf("%s was %q and is now %q", label, before, wanted.Fixed[name]))
	}
	if changes != nil {
		return input.Errorf("%w", &ChangedError{dir, changes})
	}
	return nil
}
