package kernels

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
)

func open(t *testing.T, precision device.Precision) *device.Device {
	d, err := device.Open(t.Context(), "cpu", precision)
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

// results runs an exercise with some kernels.
func (e exercise) results(d *device.Device, name string, kernels device.Kernels) [][]float64 {
	d.UseKernels(kernels)
	return fetch(d.Run(device.Name{Program: "exercise", Settings: name}, e.inputs, e.build))
}

// These cross every edge: of vectors, panels, blocks of rows, runs of keys, depths and vocabulary parts.
var raggedSizes = []sizes{
	{tokens: 3, keyHeads: 1, group: 1, headDim: 6, width: 10, vocabulary: 23, prompts: 1, lanes: 1, columns: 5},
	{tokens: 2, keyHeads: 1, group: 3, headDim: 14, width: 200, vocabulary: 23, prompts: 1, lanes: 1, columns: 5},
	{tokens: 467, keyHeads: 2, group: 3, headDim: 146, width: 2090, vocabulary: 301, prompts: 3, lanes: 4, columns: 70},
	{tokens: 83, keyHeads: 2, group: 1, headDim: 64, window: 9, width: 34, vocabulary: 8501, prompts: 2, lanes: 2, columns: 33},
	{tokens: 250, keyHeads: 1, group: 7, headDim: 8, window: 30, width: 8, vocabulary: 23, prompts: 2, lanes: 2, columns: 210},
}

func TestEveryCPUKernelGivesWhatItsGraphGives(t *testing.T) {
	for _, precision := range []device.Precision{device.F32, device.BF16} {
		d := open(t, precision)
		sets, err := Available(d)
		require.NoError(t, err)
		if len(sets) == 0 {
			t.Skip("there are no kernels for this processor")
		}
		for operation, prepare := range exercises {
			for i, s := range raggedSizes {
				name := fmt.Sprint(precision, "/", operation, "/", i)
				t.Run(name, func(t *testing.T) {
					e := prepare(newMaker(d, s))
					defer device.Free(e.inputs...)
					wanted := e.results(d, name, nil)
					for _, set := range sets {
						found := e.results(d, name, device.Kernels{operation: set[operation]})
						assert.NoError(t, compare(d, wanted, found), set[operation])
						assert.Equal(t, found, e.results(d, name, device.Kernels{operation: set[operation]}), "a second run must give the same bits")
					}
				})
			}
		}
	}
}
