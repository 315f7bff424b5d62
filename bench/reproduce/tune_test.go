package main

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTuningGoesOnUntilTheBestRateHasNeighbours(t *testing.T) {
	peakingAt := func(best float64) func(float64) float64 {
		return func(rate float64) float64 { return 1 / (1 + math.Abs(math.Log(rate/best))) }
	}
	for name, c := range map[string]struct {
		accuracy func(float64) float64
		most     int
		chosen   float64
		tried    []string
	}{
		"in the middle":  {peakingAt(1), 5, 1, []string{"0.33", "1", "3"}},
		"above":          {peakingAt(3), 5, 3, []string{"0.33", "1", "3", "9"}},
		"below":          {peakingAt(0.1), 5, 1.0 / 9, []string{"0.037", "0.11", "0.33", "1", "3"}},
		"out of reach":   {peakingAt(1000), 5, 27, []string{"0.33", "1", "3", "9", "27"}},
		"with only 3":    {peakingAt(1000), 3, 3, []string{"0.33", "1", "3"}},
		"all rates tied": {func(float64) float64 { return 0 }, 5, 1, []string{"0.33", "1", "3"}},
	} {
		chosen, accuracies := tune(1, c.most, c.accuracy)
		assert.InDelta(t, c.chosen, chosen, 1e-12, name)
		assert.ElementsMatch(t, c.tried, slices.Collect(maps.Keys(accuracies)), name)
	}
}
