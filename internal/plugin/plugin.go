// Package plugin finds or installs the PJRT plugins, the shared libraries through which XLA
// compiles and runs programs.
//
// The plugins are published as Python wheels, which are zip files, so no Python is needed. Each
// wheel is pinned by version and SHA-256 in pins.go. A set of them is unpacked into one folder of
// the user's cache, which appears whole or not at all; once it is there the network is not used.
package plugin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gomlx/go-xla/pkg/installer"

	"fullstep/internal/download"
	"fullstep/internal/input"
)

const (
	cacheVariable = "FULLSTEP_CACHE"
	cpuVariable   = "FULLSTEP_CPU_PLUGIN"
	cudaVariable  = "FULLSTEP_CUDA_PLUGIN"
)

// CPU returns the absolute path of the CPU plugin, installing it first if need be.
// FULLSTEP_CPU_PLUGIN names a file to use instead.
func CPU(ctx context.Context) (path string, err error) {
	switch {
	case os.Getenv(cpuVariable) != "":
		path, err = chosenFile(cpuVariable)
	case cpuBundle.published():
		path, err = cpuBundle.install(ctx)
	default:
		path, err = cpuWithoutWheel(ctx)
	}
	if err != nil {
		return "", err
	}
	return nameAsCPU(path)
}

// cpuWithoutWheel takes go-xla's own build, for which no checksum is published.
func cpuWithoutWheel(ctx context.Context) (string, error) {
	root, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "go-xla-cpu")
	unlock, err := download.Lock(ctx, dir+".lock", cpuBundle.label)
	if err != nil {
		return "", err
	}
	defer unlock()
	find := func() string {
		entries, _ := os.ReadDir(dir) // missing before the first installation
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "pjrt_c_api_cpu_v") && !strings.HasSuffix(entry.Name(), ".lock") {
				return filepath.Join(dir, entry.Name())
			}
		}
		return ""
	}
	if find() == "" {
		// The installer draws on standard output, which is kept for results.
		results := os.Stdout
		os.Stdout = os.Stderr
		err = installer.CPUAutoInstall(dir, false, installer.Quiet)
		os.Stdout = results
	}
	if path := find(); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("cannot install a CPU plugin for %s/%s (%w); set %s to a PJRT CPU plugin built for this system",
		runtime.GOOS, runtime.GOARCH, err, cpuVariable)
}

func chosenFile(variable string) (string, error) {
	path := os.Getenv(variable)
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return "", input.Errorf("%s is %q, which is not a file; set it to a PJRT plugin's .so file, or unset it", variable, path)
	}
	return filepath.Abs(path)
}

// CacheDir is the folder for what fullstep keeps between runs.
func CacheDir() (string, error) {
	if dir := os.Getenv(cacheVariable); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", input.Errorf("there is no cache folder for the XLA plugin (%w); set %s to a folder", err, cacheVariable)
	}
	return filepath.Join(dir, "fullstep"), nil
}
