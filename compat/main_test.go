// Package compat holds today's program to every release in testdata: programs written against a release
// still compile, and what its users stored still opens. The tests see only what a user sees.
//
// To pin a release, run "make pin-release" at its commit. A pin is never regenerated to make a test pass.
package compat

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var program string // today's build

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "fullstep-compat-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // a stray temporary folder harms nothing
	program = filepath.Join(dir, "fullstep")
	build := exec.CommandContext(context.Background(), "go", "build", "-ldflags=-s -w", "-o", program, "../train")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the program: %w\n%s", err, output)
	}
	m.Run() // its result becomes the exit code when TestMain returns
	return nil
}

// forEachRelease runs a test on each folder of testdata.
func forEachRelease(t *testing.T, test func(t *testing.T, release string)) {
	t.Parallel()
	dependOnSources(t)
	releases, err := os.ReadDir("testdata")
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join("testdata", release.Name())) })
	}
}

// dependOnSources lists the module's folders. This package imports none of them, so "go test" would
// otherwise answer from its cache after they change.
func dependOnSources(t *testing.T) {
	require.NoError(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "runs") {
			return fs.SkipDir
		}
		return err
	}))
}

// workspace is a private copy of what a release stored, in the layout that scripts/pin-release.sh describes.
type workspace struct {
	t   *testing.T
	dir string
}

func unpack(t *testing.T, release string) workspace {
	w := workspace{t, t.TempDir()}
	archive, err := os.ReadFile(filepath.Join(release, "stored.tar.gz"))
	require.NoError(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	require.NoError(t, err)
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return w
		}
		require.NoError(t, err)
		path := w.path(header.Name)
		if header.Typeflag == tar.TypeDir {
			require.NoError(t, os.MkdirAll(path, 0o755))
			continue
		}
		content, err := io.ReadAll(files)
		require.NoError(t, err)
		w.write(header.Name, string(content))
		require.NoError(t, os.Chtimes(path, header.ModTime, header.ModTime)) // an index knows its documents by their times
	}
}

func (w workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w workspace) read(name string) string {
	content, err := os.ReadFile(w.path(name))
	require.NoError(w.t, err)
	return string(content)
}

func (w workspace) write(name, content string) {
	require.NoError(w.t, os.WriteFile(w.path(name), []byte(content), 0o644))
}

// glob lists the files that match, of which there must be some.
func (w workspace) glob(pattern string) []string {
	names, err := fs.Glob(os.DirFS(w.dir), pattern)
	require.NoError(w.t, err)
	require.NotEmpty(w.t, names, pattern)
	return names
}

// command is the one with which the release made name.
func (w workspace) command(name string) []string {
	return strings.Split(strings.TrimSuffix(w.read(name+".args"), "\n"), "\n")
}

// run runs today's build in the workspace.
func (w workspace) run(arguments ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	command := exec.CommandContext(w.t.Context(), program, arguments...)
	command.Dir = w.dir
	command.Env = append(os.Environ(), "HF_HUB_CACHE=hub", "HF_HUB_OFFLINE=1", "CUDA_VISIBLE_DEVICES=")
	command.Stdout = &out
	command.Stderr = &log
	err = command.Run()
	return out.String(), log.String(), err
}

func (w workspace) succeed(arguments ...string) (stdout, stderr string) {
	w.t.Helper()
	stdout, stderr, err := w.run(arguments...)
	require.NoError(w.t, err, "%s\n%s", strings.Join(arguments, " "), stderr)
	return stdout, stderr
}
