// Package disk writes files and folders whole or not at all.
//
// Every writer builds its result under a hidden temporary name, flushes it and renames it into
// place, so a process killed at any moment leaves the old version or the new one, never a mixture.
// A reader therefore needs no marker of completeness: what exists is whole.
package disk

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"fullstep/internal/input"
)

// Hidden names beside a target NAME: ".NAME.fullstep-tmp-RANDOM" is being written or deleted, and
// ".NAME.fullstep-old" is the previous version while it is being replaced.
const (
	temporaryMark = ".fullstep-tmp-"
	previousMark  = ".fullstep-old"
)

// WriteFile creates or replaces path with what write writes, or leaves it as it was on an error.
// It creates missing folders. A device or a pipe cannot be replaced, and is written directly.
func WriteFile(path string, write func(io.Writer) error) error {
	info, statErr := os.Stat(path)
	if statErr == nil && info.IsDir() {
		return input.Errorf("%s is a folder; give the name of a file", path)
	}
	if statErr == nil && (!info.Mode().IsRegular() || namesDescriptor(path)) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	path, err := prepare(path)
	if err != nil {
		return err
	}
	temporary := temporaryName(path)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return unwritable(path, err)
	}
	release := claim(temporary)
	defer release()
	if statErr == nil {
		_ = file.Chmod(info.Mode().Perm()) // some file systems have no modes
	}
	buffered := bufio.NewWriterSize(file, 1<<16)
	err = write(buffered)
	if err == nil {
		err = errors.Join(buffered.Flush(), file.Sync())
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	return flush(filepath.Dir(path))
}

// namesDescriptor is true of /dev/stdout and its kin, which look like plain files under a redirection.
func namesDescriptor(path string) bool {
	return path == "/dev/stdout" || path == "/dev/stderr" ||
		strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
}

// WriteDir creates or replaces the folder path with what fill puts into tmp. The folder appears whole
// or not at all, and an existing one survives until then.
func WriteDir(path string, fill func(tmp string) error) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return input.Errorf("%s is a file; give the name of a folder", path)
	}
	path, err := prepare(path)
	if err != nil {
		return err
	}
	temporary := temporaryName(path)
	if err := os.Mkdir(temporary, 0o777); err != nil {
		return unwritable(path, err)
	}
	release := claim(temporary)
	defer release()
	if err := fill(temporary); err != nil {
		return err
	}
	if err := flushTree(temporary); err != nil {
		return err
	}
	if err := replaceDir(temporary, path); err != nil {
		return err
	}
	return flush(filepath.Dir(path))
}

// replaceDir moves temporary to path. A folder that was at path gets the temporary name.
func replaceDir(temporary, path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return os.Rename(temporary, path)
	}
	if err := exchange(temporary, path); err != nil {
		return exchangeInSteps(temporary, path)
	}
	return nil
}

// exchangeInSteps serves file systems, such as NFS, that cannot swap two names at once.
// If it is interrupted, tidy puts the previous version back.
func exchangeInSteps(temporary, path string) error {
	previous := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+previousMark)
	if err := os.Rename(path, previous); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return errors.Join(err, os.Rename(previous, path))
	}
	return os.Rename(previous, temporary)
}

// prepare readies path's folder and returns the name to replace, which for a link is its target.
func prepare(path string) (string, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", unwritable(path, err)
	}
	tidy(filepath.Dir(path))
	return path, nil
}

func unwritable(path string, err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("cannot write %s: %w", path, syscall.ENOSPC)
	}
	return input.Errorf("cannot write %s: %w; choose a place that you can write to", path, err)
}

func temporaryName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+temporaryMark+rand.Text()[:10])
}

// claim marks a temporary as in use, by a lock that dies with the process. Releasing it deletes
// whatever still has the temporary name.
func claim(temporary string) (release func()) {
	lock := flock.New(temporary, flock.SetFlag(os.O_RDONLY))
	_, _ = lock.TryRLock() // without locks, tidy judges by age
	return func() {
		_ = lock.Close()
		_ = os.RemoveAll(temporary) // or else the next tidy does
	}
}

func flushTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		return flush(path)
	})
}

// flush makes a file's bytes, or a folder's names, survive a loss of power.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	err = file.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // some network file systems cannot flush a folder
	}
	return errors.Join(err, file.Close())
}

// Append adds to the end of a log, which it makes if there is none. Its readers must allow for half a last line.
func Append(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
