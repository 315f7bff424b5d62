package plugin

import (
	"os"
	"path/filepath"
	"strings"

	"fullstep/internal/input"
)

// go-xla decides what a plugin is from words anywhere in its path, so a home folder named "nvidia"
// or "cpu-node" misleads it. Such a plugin is reached through a link with a plainer path.

func looksLikeCPU(path string) bool { return strings.Contains(strings.ToLower(path), "cpu") }

func looksLikeCUDA(path string) bool {
	path = strings.ToLower(path)
	return strings.Contains(path, "cuda") || strings.Contains(path, "nvidia")
}

func nameAsCPU(path string) (string, error) {
	plain := func(path string) bool { return looksLikeCPU(path) && !looksLikeCUDA(path) }
	if plain(path) {
		return path, nil
	}
	return alias(path, "cpu"+filepath.Ext(path), "", plain)
}

func nameAsCUDA(path string) (string, error) {
	plain := func(path string) bool { return looksLikeCUDA(path) && !looksLikeCPU(path) }
	if plain(path) {
		return path, nil
	}
	// The folder is linked, not the file, because the plugin finds NVIDIA's libraries relative to it.
	return alias(filepath.Dir(path), "cuda", filepath.Base(path), plain)
}

// alias links target as name in a new private folder, and returns the path of file under the link.
func alias(target, name, file string, plain func(string) bool) (string, error) {
	dir, err := os.MkdirTemp("", "fullstep-")
	if err != nil {
		return "", err
	}
	link := filepath.Join(dir, name)
	if !plain(filepath.Join(link, file)) {
		_ = os.Remove(dir)
		return "", input.Errorf(`the path %s would be taken for another kind of plugin; of "cpu", "cuda" and "nvidia", `+
			"keep only the plugin's own kind in its path (see %s)", filepath.Join(target, file), cacheVariable)
	}
	return filepath.Join(link, file), os.Symlink(target, link)
}
