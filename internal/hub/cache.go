package hub

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"fullstep/internal/card"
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

// ownRef holds the commit that a revision stood for when it was first used here. Python's client moves only its
// own ref, and does not prune a snapshot that any ref names. No revision starts with a dot.
func (r *repository) ownRef() string { return r.path("refs", ".fullstep", r.revision) }

// resolve returns a snapshot with the wanted files, and holds the revision to it from now on.
func (r *repository) resolve(ctx context.Context) (string, error) {
	dir, err := r.findOrFetch(ctx)
	if err == nil && r.commit != r.revision && readRef(r.ownRef()) != r.commit {
		_ = writeRef(r.ownRef(), r.commit) // a cache that is read-only serves too
	}
	return dir, err
}

// hurry is for a request that the cache can do without.
func (r *repository) hurry() {
	r.client.Attempts = min(r.client.Attempts, 2)
	r.client.RateLimitWait = 0
}

func (r *repository) findOrFetch(ctx context.Context) (string, error) {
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
		r.hurry()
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
	get := func(file string) (bool, error) {
		if found, err := r.cached(file); err == nil {
			return found, nil
		}
		return r.fetch(ctx, file)
	}
	if err := r.choose(get); err != nil || r.want != WithWeights {
		return err
	}
	r.hurry()
	_, _ = get(card.File) // only for its licence, which a trained model's card can do without
	return nil
}

func (r *repository) readCommit() {
	own := readRef(r.ownRef())
	switch {
	case commitPattern.MatchString(r.revision):
		r.commit = r.revision
	case own != "" && exists(r.path("snapshots", own)):
		r.commit = own
	default:
		r.commit = readRef(r.path("refs", r.revision)) // without it, the hub is asked
	}
}

// readRef returns "" unless the file holds a commit.
func readRef(path string) string {
	text, _ := os.ReadFile(path)
	return commitPattern.FindString(strings.TrimSpace(string(text)))
}

func (r *repository) saveCommit(commit string) error {
	r.commit = commit
	return writeRef(r.path("refs", r.revision), commit)
}

func writeRef(path, commit string) error {
	return disk.WriteFile(path, func(w io.Writer) error {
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
	path := r.path(".no_exist", r.commit, file)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o666)
}

// link makes a blob appear in the snapshot.
func (r *repository) link(file, blob string) error {
	path := filepath.Join(r.snapshot(), file)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(path), r.path("blobs", blob))
	if err != nil {
		return err
	}
	_ = os.Remove(path) // a link whose blob was deleted
	if os.Symlink(target, path) == nil || exists(path) {
		return nil
	}
	return os.Rename(r.path("blobs", blob), path) // the file system has no links
}
