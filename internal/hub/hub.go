// Package hub turns a model's name into a folder, downloading it from the Hugging Face hub if need be.
//
// It shares the cache of Python's client, so neither downloads what the other has:
//
//	models--OWNER--NAME/refs/main              the commit that a revision stood for
//	models--OWNER--NAME/refs/.fullstep/main    the same, when this package first used it
//	models--OWNER--NAME/blobs/ETAG             a file's bytes
//	models--OWNER--NAME/snapshots/COMMIT/FILE  a link to its blob
//	models--OWNER--NAME/.no_exist/COMMIT/FILE  a note that the commit has no such file
//
// Unlike that client it never asks whether a cached revision has moved: a resumed run must get the
// weights that it began with. Name a commit, as in OWNER/NAME@COMMIT, to get another version.
package hub

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"fullstep/internal/input"
)

// Files says which of a repository's files are wanted.
type Files int

const (
	// WithoutWeights is the configuration, the tokenizer and the chat template.
	WithoutWeights Files = iota
	// WithWeights adds the safetensors weights.
	WithWeights
	// Adapter is a peft adapter's configuration and weights, with any tokenizer beside them.
	Adapter
)

var (
	namePattern     = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)
	revisionPattern = regexp.MustCompile(`^\w[\w.+-]*(/\w[\w.+-]*)*$`)
	commitPattern   = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Resolve returns a folder that holds the wanted files. A folder is returned as it is; anything
// else is taken for a hub name, with an optional @revision.
func Resolve(ctx context.Context, nameOrFolder string, want Files) (dir string, err error) {
	if nameOrFolder == "" {
		return "", input.Errorf("no model is named; give a folder or a hub name such as HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	info, err := os.Stat(nameOrFolder)
	switch {
	case err == nil && info.IsDir():
		return nameOrFolder, nil
	case err == nil:
		return "", input.Errorf("%s is a file; give the folder that holds the model's files", nameOrFolder)
	case errors.Is(err, fs.ErrPermission) && !namePattern.MatchString(nameOrFolder):
		return "", input.Errorf("%w; make the folder readable", err)
	}
	r, err := newRepository(nameOrFolder)
	if err != nil {
		return "", err
	}
	r.want = want
	dir, err = r.resolve(ctx)
	// A folder named like an owner is common, so runs/final may be either until the hub has answered.
	parent := filepath.Dir(r.name)
	if err != nil && ctx.Err() == nil && r.commit == "" && parent != "." && exists(parent) {
		return "", input.Errorf("there is no folder %s; check the path. Taken as a hub name: %w", nameOrFolder, err)
	}
	return dir, err
}

// newRepository takes a hub name, with an optional @revision.
func newRepository(fullName string) (*repository, error) {
	name, revision, pinned := strings.Cut(fullName, "@")
	if !pinned {
		revision = "main"
	}
	if !validName(name) {
		return nil, input.Errorf("there is no folder %s; check the path, or give a hub name in the form OWNER/NAME", fullName)
	}
	if !revisionPattern.MatchString(revision) {
		return nil, input.Errorf("%s: %q is not a revision; after the @ put a branch, a tag or a commit", fullName, revision)
	}
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	return &repository{settings: settings, name: name, revision: revision}, nil
}

// IsAdapter reports whether a folder is a peft adapter, or a repository has one and no whole model.
// When it cannot tell it says no, and leaves it to Resolve to say what is wrong.
func IsAdapter(ctx context.Context, nameOrFolder string) bool {
	if exists(nameOrFolder) {
		return exists(filepath.Join(nameOrFolder, Adapter.config()))
	}
	r, err := newRepository(nameOrFolder)
	if err != nil {
		return false
	}
	r.readCommit()
	r.want = WithWeights
	if r.choose(r.present) == nil {
		return false
	}
	r.client.Attempts = min(r.client.Attempts, 2) // Resolve has tries of its own
	if cached, _ := r.present(r.want.config()); cached {
		r.hurry()
	}
	if found, _ := r.probe(ctx, Adapter.config()); !found {
		return false
	}
	for _, weights := range []string{wholeWeights, shardIndex} {
		if found, err := r.probe(ctx, weights); found || err != nil {
			return false
		}
	}
	return true
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
