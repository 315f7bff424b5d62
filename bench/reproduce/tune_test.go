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
		"in the middle":  {peakingAt(1), 5, 1, []string{"0.5", "1", "2"}},
		"above":          {peakingAt(2), 5, 2, []string{"0.5", "1", "2", "4"}},
		"below":          {peakingAt(0.25), 5, 0.25, []string{"0.12", "0.25", "0.5", "1", "2"}},
		"out of reach":   {peakingAt(1000), 5, 8, []string{"0.5", "1", "2", "4", "8"}},
		"with only 3":    {peakingAt(1000), 3, 2, []string{"0.5", "1", "2"}},
		"all rates tied": {func(float64) float64 { return 0 }, 5, 1, []string{"0.5", "1", "2"}},
	} {
		chosen, accuracies := tune(1, c.most, c.accuracy)
		assert.InDelta(t, c.chosen, chosen, 1e-12, name)
		assert.ElementsMatch(t, c.tried, slices.Collect(maps.Keys(accuracies)), name)
	}
}
