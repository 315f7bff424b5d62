package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// tidy clears what killed writers left in dir. It does what it can: a leftover costs only disk.
func tidy(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name, hidden := strings.CutPrefix(entry.Name(), ".")
		if !hidden {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if target, ok := strings.CutSuffix(name, previousMark); ok {
			restoreOrRemove(path, filepath.Join(dir, target))
		} else if strings.Contains(name, temporaryMark) && abandoned(path) {
			_ = os.RemoveAll(path)
		}
	}
}

// restoreOrRemove puts a previous version back if its replacement never arrived, and deletes it if that did.
func restoreOrRemove(previous, target string) {
	_, err := os.Lstat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_ = os.Rename(previous, target)
	case err == nil:
		_ = os.RemoveAll(previous)
	}
}

// abandoned reports whether the writer of a temporary is gone.
func abandoned(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	age := time.Since(info.ModTime())
	// A writer creates, then claims, then writes: a new and empty temporary may be between the first two.
	if age < time.Minute && isEmpty(path, info) {
		return false
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryLock()
	if err != nil { // the file system has no locks
		return age > time.Hour
	}
	return free
}

func isEmpty(path string, info fs.FileInfo) bool {
	if !info.IsDir() {
		return info.Size() == 0
	}
	entries, _ := os.ReadDir(path)
	return len(entries) == 0
}

// Remove deletes a folder. It is renamed first, so that a half-deleted one never passes for whole.
func Remove(dir string) error {
	doomed := temporaryName(dir)
	if err := os.Rename(dir, doomed); err != nil {
		return err
	}
	return os.RemoveAll(doomed)
}
