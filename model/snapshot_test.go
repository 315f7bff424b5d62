package model_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

// EvaluateAll may leave the adapter out, and Evaluate never does.
func TestAnAdapterIsLeftOutOnlyWhileItAddsNothing(t *testing.T) {
	m := testmodel.Load(t, device.BF16, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	ids := []int32{1, 2, 3, 4, 5, 6}
	row := testmodel.Row(ids[:1], ids[1:])
	untrained := logProbsOf(t.Context(), t, m, ids)[0]
	assert.Equal(t, evaluate(t, m, row), untrained)

	weights := slices.Concat(m.Trainable()...)
	lastB := weights[len(weights)-1].Value
	values := lastB.Floats()
	values[len(values)-1] = 5
	lastB.Set(checkpoints.FromFloats(checkpoints.F32, values, lastB.Shape().Dimensions...))
	changed := logProbsOf(t.Context(), t, m, ids)[0]
	assert.Equal(t, evaluate(t, m, row), changed)
	assert.NotEqual(t, untrained, changed)
}
