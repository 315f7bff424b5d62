package disk

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// LockFile is what Lock leaves in a folder.
const LockFile = ".lock"

// Lock creates a run's folder, reserves it for this caller and clears what a killed run left in it.
// The lock ends with the process, so there is never a stale one to remove.
func Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, unwritable(dir, err)
	}
	lock := flock.New(filepath.Join(dir, LockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		progress.Warnf("%s is on a file system without locks; take care that only one run uses it", dir)
	case err != nil:
		return nil, unwritable(dir, err)
	case !locked:
		return nil, input.Errorf("%s is in use by another run; wait for it to end, or choose another --out", dir)
	}
	tidy(dir)
	return func() { _ = lock.Close() }, nil
}
