package download

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"fullstep/internal/progress"
)

// Lock takes the lock file at path, waiting while another process is fetching what it guards.
// After it, look again whether there is still anything to fetch.
func Lock(ctx context.Context, path, label string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fmt.Errorf("cannot store %s: %w", label, err)
	}
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		progress.Printf("waiting for another process that is downloading %s", label)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	// On a file system without locks, the checksums still catch a collision.
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("cannot store %s: %w", label, err)
	}
	return func() { _ = lock.Close() }, nil
}
