package rl

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/train/loop"
)

// warningsOf follows 60 noisy steps, over which each metric goes from its first value to its second.
func warningsOf(ends map[string][2]float64) (warnings []string) {
	random := rand.New(rand.NewPCG(1, 2))
	var m monitor
	for step := range 60 {
		metrics := loop.Metrics{}
		for _, name := range slices.Sorted(maps.Keys(ends)) {
			from, to := ends[name][0], ends[name][1]
			metrics[name] = from + (to-from)*float64(step)/60 + 0.03*random.NormFloat64()
		}
		warnings = append(warnings, m.newWarnings(metrics, true)...)
	}
	return warnings
}

func TestHealthyTrainingGetsNoWarning(t *testing.T) {
	assert.Empty(t, warningsOf(map[string][2]float64{"reward": {0.2, 0.9}, "accuracy": {0.3, 0.7}, "entropy": {1, 0.5}, "completions/clipped_ratio": {0.2, 0.1}}))
}

func TestEachTroubleIsWarnedOfOnce(t *testing.T) {
	for want, ends := range map[string]map[string][2]float64{
		"reached --max-new-tokens": {"completions/clipped_ratio": {0.3, 0.9}},
		"entropy has collapsed":    {"entropy": {1, 0.05}},
		"may be hacking":           {"reward": {0.2, 0.9}, "accuracy": {0.6, 0.3}},
	} {
		warnings := warningsOf(ends)
		require.Len(t, warnings, 1, want)
		assert.Contains(t, warnings[0], want)
	}
}
