package model

import (
	"slices"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/internal/stats"
)

func TestMergingKeepsAnUpdateThatIsTooSmallForBF16OnAverage(t *testing.T) {
	d, err := device.Open(t.Context(), "cpu", device.BF16)
	require.NoError(t, err)
	defer d.Close()
	const spacing, count = 1.0 / 128, 1 << 14 // of bf16 between 1 and 2
	rounded := func(value float64) []float64 {
		values := d.Floats(slices.Repeat([]float64{value}, count), count/128, 128)
		return d.Run(device.Name{Program: "round"}, []*device.Buffer{values}, func(in []*graph.Node) []*graph.Node {
			return []*graph.Node{roundWithoutBias(in[0])}
		})[0].Floats()
	}
	for _, value := range []float64{1.5 + spacing/10, -1.5 + spacing/10} {
		values := rounded(value)
		assert.InDelta(t, value, stats.Sum(values)/count, spacing/100)
		assert.InDelta(t, spacing, slices.Max(values)-slices.Min(values), 0)
	}
	assert.Equal(t, []float64{1.5}, slices.Compact(rounded(1.5)), "a weight without an update stays as it is")
}
