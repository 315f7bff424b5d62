package plugin

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/download"
	"fullstep/internal/progress"
)

// A wheel is one pinned package, with its SHA-256 for each processor on Linux.
type wheel struct{ name, version, amd64, arm64 string }

func (w wheel) digest() string {
	switch runtime.GOOS + "/" + runtime.GOARCH {
	case "linux/amd64":
		return w.amd64
	case "linux/arm64":
		return w.arm64
	}
	return ""
}

// A bundle is a plugin and the libraries that it needs, unpacked over each other as pip would.
type bundle struct {
	name     string // begins its folder's name
	label    string
	variable string // lets the user bring a plugin instead
	plugin   string // the plugin's path within the folder
	wheels   []wheel
}

var client = download.Default()

func (b bundle) published() bool {
	for _, w := range b.wheels {
		if w.digest() == "" {
			return false
		}
	}
	return true
}

// folderName changes with any pin, so that versions and processors can share a cache.
func (b bundle) folderName() string {
	var digests []byte
	for _, w := range b.wheels {
		digests = append(digests, w.digest()...)
	}
	sum := sha256.Sum256(digests)
	return fmt.Sprintf("%s-%s-%x", b.name, b.wheels[0].version, sum[:4])
}

// install returns the plugin's path, fetching the bundle unless it is there.
func (b bundle) install(ctx context.Context) (string, error) {
	root, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, b.folderName())
	path := filepath.Join(dir, b.plugin)
	if exists(path) {
		return path, nil
	}
	unlock, err := download.Lock(ctx, dir+".lock", b.label)
	if err != nil {
		return "", fmt.Errorf("%w; set %s to a folder that you can write to", err, cacheVariable)
	}
	defer unlock()
	if exists(path) {
		return path, nil
	}
	progress.Printf("installing %s into %s", b.label, dir)
	if err := b.fetchInto(ctx, dir); err != nil {
		return "", fmt.Errorf("installing %s: %w (with no network, set %s to a plugin file)", b.label, err, b.variable)
	}
	return path, nil
}

func (b bundle) fetchInto(ctx context.Context, dir string) error {
	downloads := dir + ".downloads" // outlives an interruption, so that finished wheels are kept
	archive := func(w wheel) string { return filepath.Join(downloads, w.name+".whl") }
	for _, w := range b.wheels {
		if exists(archive(w)) {
			continue
		}
		address, err := locate(ctx, w)
		if err != nil {
			return err
		}
		if err := client.Fetch(ctx, download.File{Label: w.name + " " + w.version, URL: address, Path: archive(w), SHA256: w.digest()}); err != nil {
			return err
		}
	}
	err := disk.WriteDir(dir, func(tmp string) error {
		for _, w := range b.wheels {
			if err := unpack(ctx, archive(w), tmp); err != nil {
				return fmt.Errorf("unpacking %s: %w", archive(w), err)
			}
		}
		if !exists(filepath.Join(tmp, b.plugin)) {
			return fmt.Errorf("the wheels do not hold %s", b.plugin)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(downloads)
}

func unpack(ctx context.Context, archive, dir string) error {
	reader, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	for _, member := range reader.File {
		if err := ctx.Err(); err != nil {
			return err
		}
		if !filepath.IsLocal(member.Name) {
			return fmt.Errorf("%q leads outside the folder", member.Name)
		}
		if member.Mode().IsRegular() && neededToRun(member.Name) {
			if err := unpackFile(member, filepath.Join(dir, member.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// neededToRun leaves out headers and static libraries. The licences stay.
func neededToRun(name string) bool {
	return !strings.Contains(name, "/include/") && !strings.HasSuffix(name, ".a")
}

func unpackFile(member *zip.File, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	source, err := member.Open()
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	mode := os.FileMode(0o666)
	if member.Mode()&0o111 != 0 || strings.Contains(member.Name, "/bin/") {
		mode = 0o777 // XLA runs ptxas
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	return errors.Join(err, file.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
