package prm

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheBetterLastStepWinsAndThenTheBetterSteps(t *testing.T) {
	none := math.NaN()
	solutions := []Rated{
		{[]string{"a", "b", "c"}, []float64{1, 1, 1}},
		{[]string{"x", "y", "z"}, []float64{1, 0, 1}},
		{[]string{"a", "b", "d"}, []float64{none, none, 0}},
		{[]string{"a", "b", "c"}, []float64{1, 1, 1}},
		{[]string{"q"}, []float64{none}},
	}
	assert.Equal(t, []Pair{{0, 2}, {0, 1}, {1, 2}}, Comparisons(solutions, 16))
	assert.Equal(t, []Pair{{0, 2}}, Comparisons(solutions, 1), "the pair that parts latest")
}

func TestARewardModelThatAlwaysSaysYesFlipsButMayStillRank(t *testing.T) {
	report := MeasurePairs([]BothOrders{{0.9, 0.7}, {0.8, 0.6}, {0.9, 0.2}, {0.1, 0.7}})
	assert.Equal(t, []float64{0.75, 0.5, 0.5}, []float64{report.Accuracy.Value, report.OneOrder, report.Flips.Value})
	assert.InDelta(t, 0.6, BothOrders{0.9, 0.7}.Chance(), 1e-12)
}
