package device

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gomlx/go-xla/pkg/pjrt"

	"fullstep/device/internal/shim"
	"fullstep/internal/disk"
	"fullstep/internal/plugin"
	"fullstep/internal/progress"
)

// load turns StableHLO into an executable. A GPU's compiler takes seconds and times its matmuls on the
// card, so its results are kept on disk, for every later process.
func (d *Device) load(name string, text []byte, replicas int) (*pjrt.LoadedExecutable, error) {
	if d.programCache == "" {
		return d.compileText(text, replicas)
	}
	path := filepath.Join(d.programCache, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(text, replicas))))
	if serialized, whole := readProgram(path); whole {
		if executable, err := d.compileText(shim.AsProgram(serialized), replicas); err == nil {
			return executable, nil
		}
	}
	const patience = 2 * time.Second
	notice := time.AfterFunc(patience, func() { progress.Printf("compiling %s for this GPU; later runs reuse it", name) })
	defer notice.Stop()
	executable, err := d.compileText(text, replicas)
	if err != nil {
		return nil, err
	}
	if err := writeProgram(path, executable); err != nil {
		d.cacheWarning.Do(func() {
			progress.Warnf("compiled programs cannot be saved, so the next run compiles them again: %v", err)
		})
	}
	return executable, nil
}

func (d *Device) compileText(text []byte, replicas int) (*pjrt.LoadedExecutable, error) {
	compiler := d.client.Compile().WithStableHLO(text)
	if replicas > 1 {
		compiler = compiler.WithSPMD(replicas)
	}
	return compiler.Done()
}

// programCacheDir is named for all that compiling depends on besides the program, so it needs no format version.
func (d *Device) programCacheDir() (string, error) {
	root, err := plugin.CacheDir()
	if err != nil {
		return "", err
	}
	file, err := os.Stat(d.pluginPath)
	if err != nil {
		return "", err
	}
	compiler := fmt.Sprint(d.Hardware(), len(d.all), file.Size(), file.ModTime().Unix(), os.Getenv("XLA_FLAGS"))
	return filepath.Join(root, "programs", fmt.Sprintf("%.8x", sha256.Sum256([]byte(compiler)))), nil
}

// A saved program starts with its digest, since XLA would run damaged code.

func readProgram(path string) (serialized []byte, whole bool) {
	saved, err := os.ReadFile(path)
	if err != nil || len(saved) < sha256.Size {
		return nil, false
	}
	serialized = saved[sha256.Size:]
	digest := sha256.Sum256(serialized)
	return serialized, bytes.HasPrefix(saved, digest[:])
}

func writeProgram(path string, executable *pjrt.LoadedExecutable) error {
	serialized, ok := shim.Serialize(executable)
	if !ok {
		return fmt.Errorf("the plugin cannot serialize %s", executable.Name)
	}
	digest := sha256.Sum256(serialized)
	return disk.WriteFile(path, func(file io.Writer) error {
		_, err := file.Write(append(digest[:], serialized...))
		return err
	})
}
