package device

import (
	"fmt"
	"time"

	"github.com/gomlx/go-xla/pkg/pjrt"

	"fullstep/device/internal/shim"
	"fullstep/internal/progress"
)

// load turns StableHLO into an executable. Compiling takes up to seconds, and a GPU's compiler also times
// its matmuls on the card, so the result is kept on disk for every later process.
func (d *Device) load(name string, text []byte, replicas int) (*pjrt.LoadedExecutable, error) {
	cache := d.programCache
	if cache == nil {
		return d.compileText(text, replicas)
	}
	path := cache.path(text, replicas)
	if serialized, whole := cache.read(path); whole {
		if executable, err := d.compileText(shim.AsProgram(serialized), replicas); err == nil {
			return executable, nil
		}
	}
	if d.IsGPU() {
		const patience = 2 * time.Second
		notice := time.AfterFunc(patience, func() { progress.Printf("compiling %s for this GPU; later runs reuse it", name) })
		defer notice.Stop()
	}
	executable, err := d.compileText(text, replicas)
	if err != nil {
		return nil, err
	}
	if err := d.save(path, executable); err != nil {
		cache.warning.Do(func() {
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

func (d *Device) save(path string, executable *pjrt.LoadedExecutable) error {
	serialized, ok := shim.Serialize(d.pluginKind(), executable)
	if !ok {
		return fmt.Errorf("the plugin cannot serialize %s", executable.Name)
	}
	return d.programCache.write(path, serialized)
}
