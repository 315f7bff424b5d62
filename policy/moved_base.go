package policy

import (
	"path/filepath"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/model"
)

// findBase says where an adapter's base is now, given the name that the adapter records. A folder that has
// been moved is known by its weights. It is sought at s.Base, and where it would be had it moved with the adapter.
func (s Source) findBase(adapter, recorded string) (string, error) {
	saved, err := readMetadata(adapter)
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(recorded) {
		return findCommit(recorded, saved.BaseWeights), nil
	}
	var candidates []string
	if s.Base != "" && s.Base != recorded {
		candidates = append(candidates, s.Base)
	}
	if !disk.Exists(recorded) {
		candidates = append(candidates, besideAncestors(adapter, recorded)...)
	}

	for _, candidate := range candidates {
		if !disk.Exists(filepath.Join(candidate, model.ConfigFile)) {
			continue
		}
		if same, _ := holdsBase(candidate, saved.BaseWeights); same {
			return candidate, nil
		}
	}
	if !disk.Exists(recorded) {
		return "", input.Errorf("%s was trained on %s, which is no longer there; name the base with --model, and the adapter with --adapter", adapter, recorded)
	}
	return recorded, nil
}

// findCommit adds to a hub name the cached commit that has the given weights. An adapter of release 5e8d889
// names none, and the branch may have moved since.
func findCommit(name, weights string) string {
	if weights == "" || strings.Contains(name, "@") || disk.Exists(name) {
		return name
	}
	for _, dir := range hub.Snapshots(name) {
		if same, _ := holdsBase(dir, weights); same {
			return hub.AtCommit(name, dir)
		}
	}
	return name
}

// besideAncestors joins each folder above dir with each tail of path, the nearest folder first.
func besideAncestors(dir, path string) (joined []string) {
	dir, _ = filepath.Abs(dir) // it fails only without a working directory
	parts := strings.Split(path, string(filepath.Separator))
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		for start := range parts {
			joined = append(joined, filepath.Join(dir, filepath.Join(parts[start:]...)))
		}
	}
	return joined
}
