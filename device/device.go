// Package device runs GoMLX graphs on a CPU or an NVIDIA GPU, through XLA's PJRT plugins.
//
// Data lives in Buffers, which Go's collector cannot see: free them. A program is a Go function
// from nodes to nodes. [Device.Run] compiles it the first time it meets a set of shapes, and
// [Device.Update] does the same for a program that overwrites some of its inputs.
//
// Arithmetic is in mixed precision. [Product] is a matmul whose operands are in bf16 or f32, as the
// [Precision] says, and whose result is in f32. [Narrow] casts to the operand type, and [Widen] to f32.
//
// Like GoMLX's graph code, the methods here panic when they fail. Functions that return errors
// start with "defer device.Recover(&err)".
//
// Several devices of one machine are opened together, and share their compiled programs. See group.go
// for arrays that are split among them.
//
// Every work-around for GoMLX lives in this package.
package device

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device/internal/shim"
	"fullstep/internal/plugin"
	"fullstep/internal/ranks"
)

// Precision names the number format of matmul operands.
type Precision string

// Sums, activations between layers, gradients and trained weights are float32 under all but F64.
const (
	Auto  Precision = "auto" // BF16 where the hardware has it, else Int16 on a CPU with AVX-512 VNNI or an AMD Zen 3, else F32
	BF16  Precision = "bf16"
	Int16 Precision = "int16" // F32, but a CPU's kernels multiply by weights in 16-bit integers; see also CacheType and SavedType
	F32   Precision = "f32"
	F64   Precision = "f64" // everything in float64, for checking gradients
)

// Device is one processor.
type Device struct {
	*shared
	index int
	held  atomic.Int64 // the bytes of its live buffers
}

// shared is what devices that were opened together have in common.
type shared struct {
	all        []*Device
	backend    *xla.Backend
	client     *pjrt.Client
	gpu        *plugin.GPU // the first; nil on the CPU
	memory     int64       // of each
	precision  Precision
	programs   map[programKey]*program
	finding    sync.Mutex   // guards programs
	cores      sync.RWMutex // shared by runs, and held alone by a CPU's compiler
	pluginPath string
	kernels    Kernels
	recorder   *recorder // nil unless it only records
	kernelsKey string

	compileClock busyClock
	programCache *programCache // nil if the user has no cache folder
}

// Open installs the plugin if need be and starts one device. Kind is "auto", "cpu" or "cuda".
func Open(ctx context.Context, kind string, precision Precision) (*Device, error) {
	return Choice{Kind: kind, Count: 1}.Open(ctx, precision)
}

// Open starts the devices, and returns the first. Ranks that share a machine divide it, so all must call it.
func (c Choice) Open(ctx context.Context, precision Precision) (_ *Device, err error) {
	defer Recover(&err)
	allotted, err := c.allot(ctx)
	if err != nil {
		return nil, err
	}
	s := &shared{gpu: allotted.gpu, memory: allotted.memory, programs: map[programKey]*program{}}
	for index := range allotted.count {
		s.all = append(s.all, &Device{shared: s, index: index})
	}
	d := s.all[0]
	if d.precision, err = d.resolve(precision); err != nil {
		return nil, err
	}
	kind := "cpu"
	if d.IsGPU() {
		kind = "cuda"
	}
	err = ranks.AssertEqual(fmt.Sprintf("%d %s devices in %s", len(d.all), kind, d.precision),
		"give every rank the same, with --device, --devices and --dtype")
	if err != nil {
		return nil, err
	}
	if err := d.start(ctx, allotted.options); err != nil {
		return nil, err
	}
	return d, nil
}

// rehearsalVariable makes the CPU take a GPU's paths through the code, all but the CUDA kernels.
const rehearsalVariable = "FULLSTEP_REHEARSE_GPU"

func (d *Device) start(ctx context.Context, options pjrt.NamedValuesMap) error {
	install := plugin.CUDA
	if d.gpu == nil {
		install = plugin.CPU
		reuseFreedMemory()
	}
	path, err := install(ctx)
	if err != nil {
		return err
	}
	d.pluginPath = path
	if d.gpu == nil && os.Getenv(rehearsalVariable) != "" {
		d.gpu = &plugin.GPU{Name: "rehearsed on the CPU"}
	}
	xla.EnableAutoInstall(false)
	if err := d.installShim(); err != nil {
		return err
	}
	if d.backend, err = xla.NewWithOptions(path, options); err != nil {
		if d.IsGPU() {
			err = plugin.ExplainCUDA(err)
		}
		return fmt.Errorf("starting the PJRT plugin %s: %w", path, err)
	}

	// GoMLX hides its PJRT client, but every buffer knows it.
	probe, err := d.backend.BufferFromFlatData(0, []int32{0}, shapes.Make(dtypes.Int32, 1))
	if err != nil {
		return err
	}
	d.client = probe.(*pjrt.Buffer).Client()
	return d.backend.BufferFinalize(probe)
}

// installShim lets the plugin save and load compiled programs, and makes a GPU's queue its work.
func (d *Device) installShim() error {
	loaded, err := pjrt.GetPlugin(d.pluginPath)
	if err != nil {
		return fmt.Errorf("loading the PJRT plugin %s: %w", d.pluginPath, err)
	}
	d.programCache = d.openProgramCache()
	return shim.Install(d.pluginKind(), loaded)
}

func (d *Device) pluginKind() shim.Kind {
	if d.IsGPU() {
		return shim.GPU
	}
	return shim.CPU
}

// Close frees the compiled programs and all the devices.
func (d *Device) Close() {
	for _, p := range d.programs {
		if p.executable != nil {
			_ = p.executable.Destroy() // nothing can be done about a failure on the way out
		}
	}
	d.programs = nil
	if d.recorder != nil {
		d.recorder.close()
	}
	d.backend.Finalize()
}

// IsGPU reports whether programs run on a GPU.
func (d *Device) IsGPU() bool { return d.gpu != nil }

// Float is the type of sums, gradients and trained weights: f32, unless the precision is F64.
func (d *Device) Float() dtypes.DType {
	if d.precision == F64 {
		return dtypes.Float64
	}
	return dtypes.Float32
}

// Operand is the type of matmul operands, bf16 or f32, and so of frozen matrices.
func (d *Device) Operand() dtypes.DType {
	if d.precision == BF16 {
		return dtypes.BFloat16
	}
	return d.Float()
}

func (d *Device) String() string {
	kernels := "no kernels"
	for _, implementation := range d.kernels {
		kernels = fmt.Sprintf("%d %s kernels", len(d.kernels), implementation)
	}
	hardware := d.Hardware()
	if len(d.all) > 1 {
		hardware += fmt.Sprintf(" as %d devices", len(d.all))
	}
	return fmt.Sprintf("%s, %s matmuls, %s", hardware, d.MatmulPrecision(), kernels)
}

// Recover, when deferred, turns a panic of graph or device code into an error.
// Faults of the Go runtime are bugs, and keep their stack trace.
func Recover(err *error) {
	switch failure := recover().(type) {
	case nil:
	case runtime.Error:
		panic(failure)
	case error:
		*err = failure
	default:
		panic(failure)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
