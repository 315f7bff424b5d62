// Package workdir owns the folders that work is done in. It makes work resumable, and keeps work that
// was begun with other settings from being mixed with it or replaced.
//
// A folder's stage.json is its [Manifest]: every setting and input that the result depends on. [Claim]
// locks the folder and compares manifests. A [Job] then does row-to-row work in pieces, each of which is
// saved as it is finished, and may be done by another rank or shard.
package workdir

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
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

	chosen   map[string]bool // the settings that are not at their defaults
	external bool            // the result depends on a server or a verifier of the user's, which may change unseen
	grader   *watchedGrader  // may be nil
}

// NewManifest fixes the verb, the fingerprints of its inputs, and all its flags but those tagged free.
// Flags points to a settings struct, or is nil.
func NewManifest(verb string, flags any, inputs ...policy.Fingerprint) Manifest {
	m := Manifest{Format: manifestFormat, Fixed: map[string]string{}}
	if flags != nil {
		for _, flag := range settings.Flags(flags) {
			m.add(flag)
		}
	}
	for _, fingerprint := range inputs {
		maps.Copy(m.Fixed, fingerprint)
	}
	m.Fixed["verb"] = verb
	return m
}

func (m *Manifest) add(flag *kong.Flag) {
	value := reflect.Indirect(flag.Target)
	if !value.IsValid() {
		return
	}
	text := fmt.Sprint(value)
	if flag.PlaceHolder == "URL" && strings.Contains(text, "://") || flag.Name == graderKey && text != "" || flag.Name == "reward" && value.Len() > 0 {
		m.external = true
	}
	if flag.Tag.Has("free") {
		return
	}
	m.Fixed[flag.Name] = text
	if !settings.IsDefault(flag) {
		if m.chosen == nil {
			m.chosen = map[string]bool{}
		}
		m.chosen[flag.Name] = true
	}
}

// ChangedError says that a folder holds work that was begun with other settings.
type ChangedError struct {
	Dir     string
	Changes []string
	Earlier string // the set-aside/N of Dir's run that has the wanted work, or ""
}

func (e *ChangedError) Error() string {
	return fmt.Sprintf("%s holds work begun with other settings: %s. Restore them to resume it, or choose another --out", e.Dir, e.Summary())
}

// Summary lists the changes.
func (e *ChangedError) Summary() string { return strings.Join(e.Changes, "; ") }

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
	// And its labels by outcome or by roll-outs may have recorded no --judge.
	if m.Fixed["verb"] == "label" && m.Fixed["judge"] == "" {
		m.Fixed["judge"] = "none"
	}
	return m, checkpoints.CheckFormat(path, m.Format, manifestFormat)
}

// compare lists the settings and inputs that differ.
func compare(found, wanted Manifest) (changes []string) {
	for _, name := range slices.Sorted(maps.Keys(wanted.Fixed)) {
		// A setting that the folder lacks came with a later release, and at its default must not lock the work away.
		before, recorded := found.Fixed[name]
		if !recorded && !wanted.chosen[name] || before == wanted.Fixed[name] {
			continue
		}
		label := "--" + name
		now := wanted.Fixed[name]
		switch name {
		case "verb":
			label = "the verb"
		case "dtype", "matmuls": // the latter tells int16 from f32
			label = "--dtype"
			before = cmp.Or(found.Fixed["matmuls"], before)
			now = cmp.Or(wanted.Fixed["matmuls"], now)
		case graderFilesKey:
			label = "a program of --grader or --reward"
		}
		changes = append(changes, fmt.Sprintf("%s was %q and is now %q", label, before, now))
	}
	return changes
}

// digest identifies all that is fixed.
func (m Manifest) digest() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", m.Fixed))) // fmt sorts a map
}
