package model_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

// forkedRows share a prompt and a first step, repeat a row, and include a second tree.
func forkedRows() []data.Sequence {
	prompt, first := []int32{0, 4, 9, 2}, []int32{7, 7, 1}
	return []data.Sequence{
		testmodel.Row(prompt, first, []int32{5, 6, 3}),
		testmodel.Row(prompt, first, []int32{8, 3}),
		testmodel.Row([]int32{11, 12}, []int32{13}, []int32{14, 3}),
		testmodel.Row(prompt, []int32{20, 21, 22, 19, 3}),
		testmodel.Row(prompt, first, []int32{8, 3}),
	}
}

// probe is a loss that is linear in the outputs, with a different coefficient for each.
func probe(outputs []model.Output, firstRow int) (value float64, gradients []model.Output) {
	slopes := func(values []float64, seed int) (slopes []float64) {
		for i, v := range values {
			slopes = append(slopes, math.Sin(float64(seed+7*i)))
			value += slopes[i] * v
		}
		return slopes
	}
	for r, output := range outputs {
		gradients = append(gradients, model.Output{LogProbs: slopes(output.LogProbs, firstRow+r), StepLogits: slopes(output.StepLogits, firstRow+r+100)})
	}
	return value, gradients
}

func backpropagate(t *testing.T, m *model.Model, rows []data.Sequence, firstRow int) (value float64) {
	require.NoError(t, m.Backpropagate(rows, func(outputs []model.Output) (gradients []model.Output, _ error) {
		value, gradients = probe(outputs, firstRow)
		return gradients, nil
	}))
	return value
}

func evaluate(t *testing.T, m *model.Model, rows ...data.Sequence) []model.Output {
	outputs, err := m.Evaluate(rows)
	require.NoError(t, err)
	return outputs
}

func TestATreeGivesTheLossAndGradientOfItsSeparateRows(t *testing.T) {
	// Long enough for several blocks of queries and several chunks of logits.
	random := rand.New(rand.NewPCG(3, 4))
	prompt := testmodel.RandomIDs(random, 20)
	rows := forkedRows()
	for range 10 {
		rows = append(rows, testmodel.Row(prompt, testmodel.RandomIDs(random, 20), testmodel.RandomIDs(random, 10)))
	}
	for _, family := range []string{"llama", "mistral"} {
		m := testmodel.Load(t, device.F64, testmodel.Source(t, family), &model.Tuning{Head: model.LikelihoodHead})
		testmodel.Perturb(m, 0.1)
		together := backpropagate(t, m, rows, 0)
		treeGradient := testmodel.TakeGradient(m)
		apart := 0.0
		for r := range rows {
			apart += backpropagate(t, m, rows[r:r+1], r)
		}
		assert.InDelta(t, apart, together, 1e-9)
		assert.InDeltaSlice(t, testmodel.TakeGradient(m), treeGradient, 1e-8)
	}
}

func TestPackingLeavesFloat32LogProbabilitiesAlone(t *testing.T) {
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "qwen3"), nil)
	for r, packed := range evaluate(t, m, forkedRows()...) {
		assert.InDeltaSlice(t, evaluate(t, m, forkedRows()[r])[0].LogProbs, packed.LogProbs, 1e-4)
	}
}

func TestRecomputingChangesNoBitAndNoBufferLeaks(t *testing.T) {
	m := testmodel.Load(t, device.BF16, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	testmodel.Perturb(m, 0.1)
	alive := pjrt.BuffersAlive()
	backpropagate(t, m, forkedRows(), 0)
	kept := testmodel.TakeGradient(m)
	m.Recompute = true
	backpropagate(t, m, forkedRows(), 0)
	assert.Equal(t, kept, testmodel.TakeGradient(m))
	assert.Equal(t, alive, pjrt.BuffersAlive())
}

func TestBF16GradientsPointWhereFloat64OnesDo(t *testing.T) {
	for _, rank := range []int{0, 2} {
		source := testmodel.Source(t, "qwen3")
		var gradients [][]float64
		for _, precision := range []device.Precision{device.F64, device.BF16} {
			m := testmodel.Load(t, precision, source, &model.Tuning{LoRARank: rank, LoRAAlpha: 4})
			testmodel.Perturb(m, 0.1)
			backpropagate(t, m, forkedRows(), 0)
			gradients = append(gradients, testmodel.TakeGradient(m))
		}
		assert.Less(t, relativeDistance(gradients[0], gradients[1]), 0.06)
	}
}

func TestARowWithNothingToTrainOnAddsNothing(t *testing.T) {
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "llama"), &model.Tuning{})
	assert.Zero(t, backpropagate(t, m, []data.Sequence{testmodel.Row([]int32{1, 2, 3})}, 0))
	assert.False(t, slices.ContainsFunc(testmodel.TakeGradient(m), func(g float64) bool { return g != 0 }))
}

func TestSignsScoreAStepByTheirTwoLogitsAlone(t *testing.T) {
	source := testmodel.Source(t, "mistral")
	row := forkedRows()[0]
	language := testmodel.Load(t, device.F64, source, nil)
	source.Signs = []int32{17, 4}
	logits := evaluate(t, testmodel.Load(t, device.F64, source, nil), row)[0].StepLogits
	for step, end := range row.StepEnds {
		next := nextLogProbs(t, language, row.IDs[:end])
		assert.InDelta(t, next[17]-next[4], logits[step], 1e-6)
	}
}

func TestTemperatureDividesTheLogitsBehindLogProbabilities(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "llama"), nil)
	plain := nextLogProbs(t, m, []int32{4, 2})
	m.Temperature = 0.5
	total := 0.0
	for _, logProb := range plain {
		total += math.Exp(2 * logProb)
	}
	for id, logProb := range nextLogProbs(t, m, []int32{4, 2}) {
		assert.InDelta(t, 2*plain[id]-math.Log(total), logProb, 1e-9)
	}
}

func TestAValueIsOfTheStateBeforeItsToken(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "llama"), &model.Tuning{Head: model.ValueHead})
	testmodel.Perturb(m, 0.1)
	outputs := evaluate(t, m, forkedRows()[:2]...) // they part at their fourth trained token
	require.Len(t, outputs[0].Values, len(outputs[0].LogProbs))
	assert.Equal(t, outputs[0].Values[:4], outputs[1].Values[:4])
	assert.NotEqual(t, outputs[0].Values[4], outputs[1].Values[4])
	assert.False(t, m.HasRewardHead())
}
