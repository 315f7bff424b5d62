package stats_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/stats"
)

func TestShareIsWilsonsInterval(t *testing.T) {
	// For no success in n, the upper end solves p = z²/(n + z²).
	none := stats.Share(make([]bool, 20))
	assert.InDeltaSlice(t, []float64{0, 0, 3.8415 / 23.8415}, []float64{none.Value, none.Low, none.High}, 1e-4)
	half := stats.Share(slices.Repeat([]bool{true, false}, 50))
	assert.InDeltaSlice(t, []float64{0.5, 0.4038, 0.5962}, []float64{half.Value, half.Low, half.High}, 1e-4)
}

func TestAGainsIntervalCoversTheTruthNineteenTimesInTwenty(t *testing.T) {
	const trials, problems, truth = 2000, 200, 0.06
	random := rand.New(rand.NewPCG(1, 1))
	covered := 0.0
	for range trials {
		before, after := make([]bool, problems), make([]bool, problems)
		for i := range before {
			luck := random.Float64()
			before[i], after[i] = luck < 0.5, luck > 0.04 && luck < 0.6
		}
		if gain := stats.Gain(before, after); gain.Low <= truth && truth <= gain.High {
			covered++
		}
	}
	assert.InDelta(t, 0.95, covered/trials, 0.015)
}
