package device

import (
	"testing"
	"testing/fstest"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/internal/plugin"
)

func TestDevicesAddUpAnArrayInPartsAndGetItBackWhole(t *testing.T) {
	d, err := Choice{Kind: "cpu", Count: 3}.Open(t.Context(), BF16)
	require.NoError(t, err)
	defer d.Close()
	free := d.All()[2].FreeMemory()
	gradient := Spread{Split: d.SplitZeros(2, 2)}
	weight := Spread{}
	for i, each := range d.All() { // four values leave the last device nothing but padding
		scale := float64(i + 1)
		gradient.Wholes = append(gradient.Wholes, each.Floats([]float64{scale, 2 * scale, 3 * scale, 4.001 * scale}, 2, 2))
		weight.Wholes = append(weight.Wholes, each.Zeros(dtypes.BFloat16, 2, 2))
	}
	assert.Equal(t, int64(8+16+8), free-d.All()[2].FreeMemory())

	d.SumInto([]Spread{gradient})
	assert.InDeltaSlice(t, []float64{6, 12, 18, 24.006}, gradient.Tensor().Floats(), 1e-5)
	assert.Equal(t, []float64{0, 0, 0, 0}, gradient.Wholes[1].Floats())

	weight.Split = gradient.Split
	weight.Set(checkpoints.FromFloats(checkpoints.F32, []float64{1, 2, 3, 1.001}, 2, 2))
	d.CopyOut([]Spread{weight})
	for _, whole := range weight.Wholes {
		assert.Equal(t, []float64{1, 2, 3, 1}, whole.Floats())
	}
	assert.InDelta(t, 1.001, weight.Tensor().Floats()[3], 1e-6, "the parts keep what bf16 rounds away")
}

func TestRanksThatSeeTheSameGPUsDivideThem(t *testing.T) {
	var gpus []plugin.GPU
	for _, free := range []int64{100, 100, 100, 50} {
		gpus = append(gpus, plugin.GPU{TotalBytes: 100, FreeBytes: free})
	}
	second, err := Choice{}.ofGPUs(gpus, 1, 2)
	require.NoError(t, err)
	assert.Equal(t, []int64{2, 3}, second.options["visible_devices"])
	assert.Equal(t, int64(45), second.memory, "of the fuller one")
	_, err = Choice{Count: 3}.ofGPUs(gpus, 0, 2)
	assert.ErrorContains(t, err, "4 GPUs are visible, and 6 are asked for")
}

func TestHostMemoryIsWhatTheTightestLimitLeaves(t *testing.T) {
	for wanted, files := range map[int64]map[string]string{
		900 << 10: {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
		4000:      {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "5000\n", "sys/fs/cgroup/memory.stat": "file 3000\nanon 1000\n"},
		3000:      {"proc/self/cgroup": "0::/slurm/job/step\n", "sys/fs/cgroup/slurm/job/memory.max": "3000\n", "sys/fs/cgroup/slurm/job/step/memory.max": "max\n"},
		2000:      {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/id\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n"},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 1000 kB\nMemAvailable:   900 kB\n")}}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, wanted, hostMemory(root))
	}
}
