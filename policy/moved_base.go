package policy

import (
	"path/filepath"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/model"
)

// findBase says where an adapter's base is now, given the name that the adapter records. A folder that has
// been moved is known by its weights. It is sought at s.Base, and where it would be had it moved with the adapter.
func (s Source) findBase(adapter, recorded string) (string, error) {
	if !filepath.IsAbs(recorded) {
		return recorded, nil
	}
	var candidates []string
	if s.Base != "" && s.Base != recorded {
		candidates = append(candidates, s.Base)
	}
	if !disk.Exists(recorded) {
		candidates = append(candidates, besideAncestors(adapter, recorded)...)
	}

	saved, err := readMetadata(adapter)
	if err != nil {
		return "", err
	}
	for _, candidate := range candidates {
		if !disk.Exists(filepath.Join(candidate, model.ConfigFile)) {
			continue
		}
		if weights, err := hashWeights(candidate); err == nil && weights == saved.BaseWeights {
			return candidate, nil
		}
	}
	if !disk.Exists(recorded) {
		return "", input.Errorf("%s was trained on %s, which is no longer there; name the base with --model, and the adapter with --adapter", adapter, recorded)
	}
	return recorded, nil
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
