package device

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/cpuid/v2"

	"fullstep/internal/disk"
	"fullstep/internal/plugin"
)

// programCacheBytes is the size that a process trims the cache to, before it adds to it.
const programCacheBytes = 2 << 30

// programCache keeps compiled programs on disk, a file each. A file's time is that of its last use.
type programCache struct {
	// dir is named for all that compiling depends on besides the program, so it needs no format version.
	// Its siblings are those of other compilers and processors.
	dir string

	trimming sync.Once
	warning  sync.Once
}

func (d *Device) openProgramCache() *programCache {
	root, err := plugin.CacheDir()
	if err != nil {
		return nil
	}
	file, err := os.Stat(d.pluginPath)
	if err != nil {
		return nil
	}
	compiler := fmt.Sprint(d.Hardware(), len(d.all), file.Size(), file.ModTime().Unix(), os.Getenv("XLA_FLAGS"))
	if !d.IsGPU() { // machines may share a home folder, and code for one processor can crash another
		compiler += fmt.Sprint(cpuid.CPU.VendorString, cpuid.CPU.Family, cpuid.CPU.Model, cpuid.CPU.FeatureSet())
	}
	return &programCache{dir: filepath.Join(root, "programs", fmt.Sprintf("%.8x", sha256.Sum256([]byte(compiler))))}
}

func (c *programCache) path(text []byte, replicas int) string {
	return filepath.Join(c.dir, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(text, replicas))))
}

// read checks the digest that a file starts with, since XLA would run damaged code.
func (c *programCache) read(path string) (serialized []byte, whole bool) {
	saved, err := os.ReadFile(path)
	if err != nil || len(saved) < sha256.Size {
		return nil, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // a cache that is read-only still serves
	serialized = saved[sha256.Size:]
	digest := sha256.Sum256(serialized)
	return serialized, bytes.HasPrefix(saved, digest[:])
}

func (c *programCache) write(path string, serialized []byte) error {
	c.trimming.Do(func() { c.trim(programCacheBytes) })
	digest := sha256.Sum256(serialized)
	return disk.WriteFile(path, func(file io.Writer) error {
		_, err := file.Write(append(digest[:], serialized...))
		return err
	})
}

// trim removes the programs that were used longest ago, until the rest fit. Other processes may be doing the same.
func (c *programCache) trim(mostBytes int64) {
	type savedProgram struct {
		path  string
		bytes int64
		used  time.Time
	}
	var programs []savedProgram
	root := filepath.Dir(c.dir)
	compilers, _ := os.ReadDir(root) // what cannot be listed stays
	for _, compiler := range compilers {
		dir := filepath.Join(root, compiler.Name())
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				programs = append(programs, savedProgram{filepath.Join(dir, file.Name()), info.Size(), info.ModTime()})
			}
		}
	}
	slices.SortFunc(programs, func(a, b savedProgram) int { return b.used.Compare(a.used) })
	var total int64
	for _, program := range programs {
		total += program.bytes
		if total > mostBytes {
			_ = os.Remove(program.path)
		}
	}
}
