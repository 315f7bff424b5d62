package model_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/lists"
	"fullstep/internal/prefixes"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

// growingRows is a search's rounds: each row goes on from some place in an earlier one. They pass the 192 keys that the kernel takes at once.
func growingRows(random *rand.Rand) (rounds [][][]int32) {
	rows := [][]int32{testmodel.RandomIDs(random, 150)}
	for range 3 {
		var round [][]int32
		for range 4 {
			earlier := rows[random.IntN(len(rows))]
			round = append(round, slices.Concat(earlier[:len(earlier)-random.IntN(20)], testmodel.RandomIDs(random, 1+random.IntN(60))))
		}
		rows = append(rows, round...)
		rounds = append(rounds, append(round, rows[0], testmodel.RandomIDs(random, 5)))
	}
	return rounds
}

func logProbsOf(ctx context.Context, t *testing.T, m *model.Model, rows ...[]int32) [][]model.Output {
	examples := lists.Map(rows, func(ids []int32) data.Example { return data.Example{testmodel.Row(ids[:1], ids[1:])} })
	outputs, err := m.EvaluateAll(ctx, examples, 4096, nil)
	require.NoError(t, err)
	return outputs
}

func loadWithKernels(t *testing.T, precision device.Precision, family string) *model.Model {
	m := testmodel.Load(t, precision, testmodel.Source(t, family), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	if !kernels.IsBatchInvariant(m.Device()) {
		t.Skip("this processor has no kernels, and so no prefix cache")
	}
	testmodel.Perturb(m, 0.1)
	return m
}

func TestAPrefixCacheChangesNoBit(t *testing.T) {
	for family, precision := range map[string]device.Precision{"qwen2": device.BF16, "mistral": device.F32} { // both have sliding windows
		m := loadWithKernels(t, precision, family)
		cached := prefixes.Keep(t.Context())
		for _, rows := range growingRows(rand.New(rand.NewPCG(1, 2))) {
			together := logProbsOf(t.Context(), t, m, rows...)
			assert.Equal(t, together[1], logProbsOf(t.Context(), t, m, rows[1])[0], "nor do other rows")

			requests := lists.Map(rows[:3], func(ids []int32) model.Request { return model.Request{Prompt: ids, Samples: 2} })
			settings := model.Generation{Sampling: kernels.Sampling{Temperature: 1}, MaxNewTokens: 8}
			completions, err := m.Generate(cached, requests, settings)
			require.NoError(t, err)
			assert.Equal(t, generate(t, m, settings, requests...), completions, family)
			assert.Equal(t, together, logProbsOf(cached, t, m, rows...), family)
		}
	}
}

func TestACachedTokenIsNotComputedAgain(t *testing.T) {
	m := loadWithKernels(t, device.BF16, "qwen2")
	cached := prefixes.Keep(t.Context())
	row := []int32{1, 2, 3, 4}
	before := logProbsOf(cached, t, m, row)
	testmodel.Perturb(m, 0.5) // which the cache's users may not do
	assert.Equal(t, before, logProbsOf(cached, t, m, row))
	assert.NotEqual(t, before, logProbsOf(t.Context(), t, m, row))
}
