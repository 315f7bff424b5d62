package rag

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
)

// Chunking is how documents are cut into passages.
type Chunking struct {
	PassageWords   int `min:"1" default:"100" help:"The most words in a passage."`
	PassageOverlap int `min:"0" default:"20" help:"Words that a passage repeats from the one before."`
}

// DefaultChunking returns the command's defaults.
func DefaultChunking() Chunking { return settings.Default[Chunking]() }

// Update is Build with progress and warnings. It does nothing if dir holds an index of the documents as they are now.
func Update(ctx context.Context, dir string, documents []string, chunking Chunking) (Summary, error) {
	if err := settings.Check(&chunking); err != nil {
		return Summary{}, err
	}
	if chunking.PassageOverlap >= chunking.PassageWords {
		return Summary{}, input.Errorf("--passage-overlap %d leaves a passage of --passage-words %d nothing new; lower it", chunking.PassageOverlap, chunking.PassageWords)
	}
	origin := originOf(documents, chunking)
	if old, err := Open(dir); err == nil {
		if err := old.Close(); err != nil {
			return Summary{}, err
		}
		if origin != "" && old.Origin == origin {
			progress.Printf("index: %s is up to date", dir)
			return old.Summary, nil
		}
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return Summary{}, err
	}

	bar := progress.Start("index", "passages", 0)
	summary, err := Build(ctx, dir, documents, Cutting{Words: chunking.PassageWords, Overlap: chunking.PassageOverlap}, origin, func() { bar.Add(1) })
	bar.Done()
	const mostNamed = 10
	for _, skipped := range summary.Skipped[:min(mostNamed, len(summary.Skipped))] {
		progress.Warnf("skipped %s: %s", skipped.Place, skipped.Reason)
	}
	if err != nil {
		return summary, err
	}
	progress.Printf("index: %d passages in %s; %d repeats count once, and %d files or rows were skipped, which its index.json lists",
		summary.Passages, dir, summary.Repeats, len(summary.Skipped))
	return summary, nil
}

// originOf hashes the settings, and the files' names, sizes and times. It is "" where those say nothing, as of a pipe.
func originOf(documents []string, chunking Chunking) string {
	listing := fmt.Appendln(nil, chunking)
	list := func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
			return fs.ErrInvalid
		}
		listing = fmt.Appendln(listing, path, info.Size(), info.ModTime().UnixNano())
		return nil
	}
	for _, document := range documents {
		root, err := filepath.EvalSymlinks(document)
		if err != nil || filepath.WalkDir(root, list) != nil {
			return ""
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(listing))
}
