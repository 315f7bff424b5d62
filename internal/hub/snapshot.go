package hub

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/internal/disk"
)

// commitOf is the commit of a snapshot in the cache, and "" for any other folder.
func commitOf(dir string) string {
	snapshots := filepath.Dir(filepath.Clean(dir))
	if filepath.Base(snapshots) != "snapshots" || !strings.HasPrefix(filepath.Base(filepath.Dir(snapshots)), "models--") {
		return ""
	}
	return commitPattern.FindString(filepath.Base(dir))
}

// AtCommit gives NAME@COMMIT for a hub name and the folder that it was resolved to. Any other name stays as it is.
func AtCommit(name, dir string) string {
	repository, _, _ := strings.Cut(name, "@")
	if commitOf(dir) == "" || !validName(repository) {
		return name
	}
	return repository + "@" + commitOf(dir)
}

// Snapshots lists the folders of a repository's cached commits, first the one that Resolve would take.
func Snapshots(name string) []string {
	r, err := newRepository(name)
	if err != nil {
		return nil
	}
	r.readCommit()
	entries, _ := os.ReadDir(r.path("snapshots")) // there may be none
	var dirs []string
	for _, entry := range entries {
		dir := r.path("snapshots", entry.Name())
		if entry.Name() == r.commit {
			dirs = slices.Insert(dirs, 0, dir)
		} else {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// LateFiles lists those of a snapshot's files that it did not have when this was first asked. Other programs
// add files to a snapshot at any time. A folder that is not in the cache has none.
func LateFiles(dir string, files []string) []string {
	commit := commitOf(dir)
	if commit == "" {
		return nil
	}
	note := filepath.Join(dir, "..", "..", ".fullstep", commit+".json")
	var first []string
	if disk.ReadJSON(note, &first) != nil {
		_ = disk.WriteJSON(note, files) // a cache that is read-only serves too
		return nil
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return slices.Contains(first, file) })
}
