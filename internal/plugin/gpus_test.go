//go:build linux

package plugin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoCards = `
if [ "$1" = -L ]; then
	echo "GPU 0: First (UUID: GPU-aaaa)"
	echo "GPU 1: Second (UUID: GPU-bbbb)"
	echo "  MIG 1g.10gb Device 0: (UUID: MIG-cccc)"
else
	echo "GPU-aaaa, First, 81559, 1024, 580.65.06, 9.0"
	echo "GPU-bbbb, Second, [N/A], [N/A], 580.65.06, 12.1"
fi`

// fakeDriver makes a shell script the only nvidia-smi.
func fakeDriver(t *testing.T, script string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+script), 0o777))
	t.Setenv("PATH", dir)
	t.Setenv("CUDA_VISIBLE_DEVICES", "") // so that it is restored
	require.NoError(t, os.Unsetenv("CUDA_VISIBLE_DEVICES"))
}

func TestGPUsAreReadFromTheDriver(t *testing.T) {
	fakeDriver(t, twoCards)
	assert.Equal(t, []GPU{{"First", 81559 << 20, 1 << 30, 9, "580.65.06", "GPU-aaaa"}, {"Second", 0, 0, 12.1, "580.65.06", "GPU-bbbb"}}, visibleGPUs(t))

	fakeDriver(t, `case "$1" in *compute_cap*) exit 2;; esac; echo "GPU-aaaa, Old, 2, 1, 470.1"`)
	assert.Equal(t, []GPU{{"Old", 2 << 20, 1 << 20, 0, "470.1", "GPU-aaaa"}}, visibleGPUs(t))

	fakeDriver(t, "echo cannot reach the driver; exit 9")
	_, err := GPUs(t.Context())
	require.ErrorContains(t, err, "cannot reach the driver")

	t.Setenv("PATH", t.TempDir())
	assert.Empty(t, visibleGPUs(t), "a machine without nvidia-smi has no GPU, and that is no failure")
}

func visibleGPUs(t *testing.T) []GPU {
	gpus, err := GPUs(t.Context())
	require.NoError(t, err)
	return gpus
}

func TestVisibleDevicesSelectAndOrderGPUs(t *testing.T) {
	fakeDriver(t, twoCards)
	for visible, want := range map[string]string{
		"": "", "-1": "", "2": "", "1": "Second", "1, 0": "SecondFirst", "0,7,1": "First", "GPU-bb": "Second", "MIG-cccc": "Second",
	} {
		t.Setenv("CUDA_VISIBLE_DEVICES", visible)
		var got string
		for _, gpu := range visibleGPUs(t) {
			got += gpu.Name
		}
		assert.Equal(t, want, got, visible)
	}
}
