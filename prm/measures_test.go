package prm_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/prm"
)

func judged(labels []float64, rewards ...float64) prm.Judged {
	return prm.Judged{Labels: labels, Rewards: rewards}
}

func TestStepMeasuresByHand(t *testing.T) {
	r := prm.MeasureSteps([]prm.Judged{judged([]float64{1, 0, math.NaN()}, 0.95, 0.91, 0), judged([]float64{0.75, 0}, 0.3, 0.1)})
	assert.Equal(t, 4, r.Steps)
	assert.Equal(t, 0.5, r.Accuracy)
	assert.Equal(t, 0.75, *r.AUC)
	assert.InDelta(t, (0.86+0.45+0.1)/4, r.CalibrationError, 1e-12)
	assert.Equal(t, prm.Bin{Steps: 1, Reward: 0.3, Label: 0.75}, r.Calibration[1])
	assert.Nil(t, prm.MeasureSteps([]prm.Judged{judged([]float64{1}, 1)}).AUC)
}

func TestOnlyTheExactFirstErrorCounts(t *testing.T) {
	flawed, sound := []float64{1, 0, math.NaN()}, []float64{1, 1}
	solutions := []prm.Judged{judged(flawed, 0.9, 0.4, 0.1), judged(flawed, 0.4, 0.1, 0.1), judged(flawed, 0.9, 0.9, 0.1), judged(flawed),
		judged(sound, 0.6, 0.5), judged(sound)}
	r := prm.MeasureErrors(solutions, 0.5)
	assert.Equal(t, 0.25, r.Flawed.Value)
	assert.Equal(t, 0.5, r.Sound.Value, "a solution that was not read does not pass")
	assert.InDelta(t, 1.0/3, *r.F1, 1e-12)
	assert.Zero(t, *prm.MeasureErrors(solutions, 0).F1)
	assert.Nil(t, prm.MeasureErrors(solutions[4:], 0.5).F1)
}

func TestTheBestThresholdPartsLowRewards(t *testing.T) {
	solutions := []prm.Judged{judged([]float64{1, 0}, 0.3, 0.115), judged([]float64{1, 1}, 0.3, 0.125)}
	assert.Equal(t, 0.12, prm.BestThreshold(solutions, 0.5))
	assert.Equal(t, 0.121, prm.BestThreshold(solutions, 0.121), "a tie keeps the usual one")
	assert.Equal(t, 0.5, prm.BestThreshold(solutions[:1], 0.5), "one kind of solution has no F1")
}

func TestCalibratingRecoversAScaleAndShift(t *testing.T) {
	var logits, labels []float64
	for i := range 20000 {
		logits = append(logits, -float64(i%400)) // the log-probabilities of long solutions
		labels = append(labels, 1/(1+math.Exp(-0.02*logits[i]-1.5)))
	}
	scale, shift := prm.Calibrate(logits, labels)
	assert.InDelta(t, 0.02, scale, 1e-4)
	assert.InDelta(t, 1.5, shift, 0.01)

	scale, shift = prm.Calibrate([]float64{-900, -800, -1, 0}, []float64{0, 0, 1, 1})
	assert.True(t, scale > 0 && scale < 1 && math.Abs(shift) < 2, "parted labels give %v, %v", scale, shift)
	scale, _ = prm.Calibrate(make([]float64, 3), []float64{1, 1, 0})
	assert.Zero(t, scale)
}
