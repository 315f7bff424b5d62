package model_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

// A narrower model's matmuls would stay in f32.
const int16HiddenSize = 64

func loadInInt16(t *testing.T, source model.Source, tuning *model.Tuning) *model.Model {
	m := testmodel.Load(t, device.Int16, source, tuning)
	if m.Device().MatmulPrecision() != device.Int16 {
		t.Skip("this processor has no kernels")
	}
	testmodel.Perturb(m, 0.1)
	return m
}

func TestInt16GradientsAreCloseToFloat64Ones(t *testing.T) {
	source := testmodel.SourceOfSize(t, "qwen3", int16HiddenSize)
	for _, rank := range []int{0, 2} {
		tuning := &model.Tuning{LoRARank: rank, LoRAAlpha: 4}
		rounding := loadInInt16(t, source, tuning)
		backpropagate(t, rounding, forkedRows(), 0)
		exact := testmodel.Load(t, device.F64, source, tuning)
		testmodel.Perturb(exact, 0.1)
		backpropagate(t, exact, forkedRows(), 0)

		distance := relativeDistance(testmodel.TakeGradient(exact), testmodel.TakeGradient(rounding))
		assert.Less(t, distance, 4e-3) // saved activations are rounded to bf16, by up to 2⁻⁸
		assert.Greater(t, distance, 2e-5, "f32 would be closer")
	}
}

// These models are too narrow for int16 matmuls, so all the error is from the saved activations.
func TestEveryFamilyTrainsOnSavedActivationsInBF16(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f fixture) {
		gradientOf := func(m *model.Model) []float64 {
			backpropagate(t, m, f.sequences(), 0)
			return testmodel.TakeGradient(m)
		}
		exact := testmodel.Load(t, device.F32, f.source, &model.Tuning{})
		testmodel.Perturb(exact, 0.1)
		rounding := loadInInt16(t, f.source, &model.Tuning{})
		gradient := gradientOf(rounding)
		distance := relativeDistance(gradientOf(exact), gradient)
		assert.Less(t, distance, 0.01)
		assert.Greater(t, distance, 1e-4, "f32 would be closer")

		rounding.Recompute = true
		assert.Equal(t, gradient, gradientOf(rounding), "with gradient checkpointing")
	})
}

func TestSamplesInInt16DoNotDependOnTheRowsOrOnRoundingWeightsFirst(t *testing.T) {
	source := testmodel.SourceOfSize(t, "qwen2", int16HiddenSize)
	request := model.Request{Prompt: testmodel.RandomIDs(rand.New(rand.NewPCG(1, 2)), 9), Samples: 40, Limit: 15}
	for _, rank := range []int{2, 3} {
		m := loadInInt16(t, source, &model.Tuning{LoRARank: rank, LoRAAlpha: 4})
		roundings := func() int { return m.Device().Profile()["round_to_int16"].Runs }
		before := roundings()

		settings := model.Generation{Sampling: kernels.Sampling{Temperature: 4}, MaxNewTokens: 15, Rows: 16}
		roundedAtEachStep := generate(t, m, settings, request)
		require.Equal(t, before, roundings())

		settings.MaxNewTokens = 16
		settings.Rows = 64
		assert.Equal(t, roundedAtEachStep, generate(t, m, settings, request), rank)
		assert.Greater(t, roundings(), before)
	}
}
