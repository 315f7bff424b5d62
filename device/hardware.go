package device

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"

	"fullstep/internal/input"
	"fullstep/internal/plugin"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
)

// Choice is the hardware that a process asks for.
type Choice struct {
	Kind   string // "auto", "cpu" or "cuda"
	Count  int    // 0 takes all of this rank's share of the GPUs. A CPU can act as any number
	Memory int64  // bytes that each may use; 0 takes what is free
}

// allotment is the hardware that a Choice resolves to on this machine.
type allotment struct {
	gpu     *plugin.GPU // the first; nil on the CPU
	count   int
	memory  int64
	options pjrt.NamedValuesMap
}

func (c Choice) allot(ctx context.Context) (allotment, error) {
	var gpus []plugin.GPU
	var failure error
	if c.Kind != "cpu" {
		gpus, failure = plugin.GPUs(ctx)
	}
	switch {
	case c.Kind != "auto" && c.Kind != "cpu" && c.Kind != "cuda":
		return allotment{}, input.Errorf("unknown --device %q; use auto, cpu or cuda", c.Kind)
	case c.Kind == "cuda" && failure != nil:
		return allotment{}, input.Errorf("--device cuda: %w; mend the driver, or use --device cpu", failure)
	case failure != nil:
		progress.Warnf("using the CPU, because %v", failure)
	case c.Kind == "cuda" && gpus == nil:
		return allotment{}, input.Errorf("--device cuda: no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu")
	}
	machine, _ := os.Hostname() // without one, the ranks are assumed to share a machine
	for _, gpu := range gpus {
		machine += " " + gpu.UUID
	}
	localRank, localRanks, err := ranks.Among(machine)
	if err != nil {
		return allotment{}, err
	}
	if gpus != nil {
		return c.ofGPUs(gpus, localRank, localRanks)
	}
	// By default the CPU plugin shows four devices, and starts a thread for each even on two cores.
	count := max(1, c.Count)
	return allotment{count: count, memory: cmp.Or(c.Memory, hostMemory(os.DirFS("/"))/int64(localRanks*count)),
		options: pjrt.NamedValuesMap{"cpu_device_count": int64(count)}}, nil
}

// ofGPUs divides the GPUs among the ranks that see them. By default XLA would preallocate most of every GPU.
func (c Choice) ofGPUs(gpus []plugin.GPU, localRank, localRanks int) (allotment, error) {
	const share = 0.9             // of the free memory
	const smallestSlice = 9 << 30 // bytes in the smallest MIG instance
	count := cmp.Or(c.Count, max(1, len(gpus)/localRanks))
	if count*localRanks > len(gpus) {
		return allotment{}, input.Errorf("%d GPUs are visible, and %d are asked for, %d by each process here; lower --devices, or start fewer ranks on a machine",
			len(gpus), count*localRanks, count)
	}
	first := localRank * count
	a := allotment{gpu: &gpus[first], count: count, memory: int64(share * float64(gpus[first].FreeBytes))}
	var visible []int64
	for index := first; index < first+count; index++ {
		visible = append(visible, int64(index))
		a.memory = min(a.memory, int64(share*float64(gpus[index].FreeBytes)))
	}
	fraction := share
	switch {
	case a.gpu.TotalBytes > 0:
		a.memory = cmp.Or(c.Memory, a.memory)
		fraction = min(1, float64(a.memory)/float64(a.gpu.TotalBytes))
	case c.Memory != 0:
		a.memory = c.Memory
	default:
		a.memory = smallestSlice
		progress.Warnf("nvidia-smi does not give this GPU's memory, so it is taken for %d GiB; --memory says otherwise", a.memory>>30)
	}
	a.options = pjrt.NamedValuesMap{"visible_devices": visible, "preallocate": false, "memory_fraction": float32(fraction)}
	return a, nil
}

// HasBF16 reports whether the hardware multiplies in bf16.
func (d *Device) HasBF16() bool {
	if d.gpu != nil {
		return d.gpu.ComputeCapability >= 8
	}
	return cpu.X86.HasAVX512BF16
}

// fastestPrecision is what Auto stands for.
func (d *Device) fastestPrecision() Precision {
	switch {
	case d.HasBF16():
		return BF16
	case !d.IsGPU() && isFasterInInt16():
		return Int16
	}
	return F32
}

// isFasterInInt16 reports whether the processor is known to multiply faster in int16 than in f32. AVX2 alone is not
// enough: Zen 2 and Haswell issue half as many integer multiplications a cycle as float ones.
func isFasterInInt16() bool {
	const zen3Family = 0x19
	isZen3OrLater := cpuid.CPU.VendorID == cpuid.AMD && cpuid.CPU.Family >= zen3Family
	return cpu.X86.HasAVX512VNNI || isZen3OrLater
}

// Hardware names the processor.
func (d *Device) Hardware() string {
	if d.gpu != nil {
		return fmt.Sprintf("cuda (%s, driver %s)", d.gpu.Name, d.gpu.Driver)
	}
	return fmt.Sprintf("cpu (%d cores)", runtime.NumCPU())
}
