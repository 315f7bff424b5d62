package hub

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/download"
	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// A repository is one revision of one model, on the hub and in the cache.
type repository struct {
	settings
	name, revision string
	want           Files
	commit         string // empty until the cache or the hub has named it
}

func (r *repository) folderName() string { return "models--" + strings.ReplaceAll(r.name, "/", "--") }

func (r *repository) path(parts ...string) string {
	return filepath.Join(r.cache, r.folderName(), filepath.Join(parts...))
}

func (r *repository) lockPath(name string) string {
	return filepath.Join(r.cache, ".locks", r.folderName(), name+".lock")
}

func (r *repository) snapshot() string { return r.path("snapshots", r.commit) }

func (r *repository) resolve(ctx context.Context) (string, error) {
	r.readCommit()
	if r.choose(r.cached) == nil {
		return r.snapshot(), nil
	}
	// Python's client fetches only what it is asked for, so a snapshot of its making can serve
	// although nobody has looked for the optional files.
	usable := r.choose(r.present) == nil
	if r.offline {
		if usable {
			return r.snapshot(), nil
		}
		return "", input.Errorf("%s is not complete in %s and HF_HUB_OFFLINE is set; unset it, or give a folder", r.name, r.cache)
	}
	if usable {
		r.client.Attempts = min(r.client.Attempts, 2)
	}
	if err := r.complete(ctx); err != nil {
		if !usable || ctx.Err() != nil {
			return "", err
		}
		progress.Warnf("using the cached files of %s, which may lack optional ones: %v", r.name, err)
	}
	return r.snapshot(), nil
}

// complete downloads what the snapshot lacks.
func (r *repository) complete(ctx context.Context) error {
	unlock, err := download.Lock(ctx, r.lockPath("fullstep"), r.name)
	if err != nil {
		return err
	}
	defer unlock()
	r.readCommit() // the process that held the lock may have chosen one
	return r.choose(func(file string) (bool, error) {
		if found, err := r.cached(file); err == nil {
			return found, nil
		}
		return r.fetch(ctx, file)
	})
}

func (r *repository) readCommit() {
	commit := r.revision
	if !commitPattern.MatchString(commit) {
		text, _ := os.ReadFile(r.path("refs", r.revision)) // without it, the hub is asked
		commit = strings.TrimSpace(string(text))
	}
	if commitPattern.MatchString(commit) {
		r.commit = commit
	}
}

func (r *repository) saveCommit(commit string) error {
	r.commit = commit
	return disk.WriteFile(r.path("refs", r.revision), func(w io.Writer) error {
		_, err := io.WriteString(w, commit)
		return err
	})
}

var errUnknown = errors.New("the cache does not know of the file")

// cached is the getter that answers only what the cache knows for certain.
func (r *repository) cached(file string) (bool, error) {
	found, _ := r.present(file)
	if found || r.commit != "" && exists(r.path(".no_exist", r.commit, file)) {
		return found, nil
	}
	return false, errUnknown
}

// present is the getter that takes whatever is not in the snapshot to be absent.
func (r *repository) present(file string) (bool, error) {
	return r.commit != "" && exists(filepath.Join(r.snapshot(), file)), nil
}

func (r *repository) noteAbsent(file string) error {
	if err := os.MkdirAll(r.path(".no_exist", r.commit), 0o777); err != nil {
		return err
	}
	return os.WriteFile(r.path(".no_exist", r.commit, file), nil, 0o666)
}

// link makes a blob appear in the snapshot.
func (r *repository) link(file, blob string) error {
	if err := os.MkdirAll(r.snapshot(), 0o777); err != nil {
		return err
	}
	path := filepath.Join(r.snapshot(), file)
	_ = os.Remove(path) // a link whose blob was deleted
	if os.Symlink(filepath.Join("..", "..", "blobs", blob), path) == nil || exists(path) {
		return nil
	}
	return os.Rename(r.path("blobs", blob), path) // the file system has no links
}
