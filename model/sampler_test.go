package model_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

func generate(t *testing.T, m *model.Model, settings model.Generation, requests ...model.Request) [][]model.Completion {
	completions, err := m.Generate(t.Context(), requests, settings)
	require.NoError(t, err)
	return completions
}

// nextLogProbs asks the training pass, which has no cache, for the next token's distribution.
func nextLogProbs(t *testing.T, m *model.Model, context []int32) (logProbs []float64) {
	var rows []data.Sequence
	for id := range int32(testmodel.Vocabulary) {
		rows = append(rows, testmodel.Row(context, []int32{id}))
	}
	for _, output := range evaluate(t, m, rows...) {
		logProbs = append(logProbs, output.LogProbs[0])
	}
	return logProbs
}

func TestGreedyDecodingWithAnAdapterFollowsTheTrainingPass(t *testing.T) {
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	testmodel.Perturb(m, 0.1)
	requests := []model.Request{{Prompt: []int32{1, 2, 3, 4, 5, 6, 7}, Samples: 1}, {Prompt: []int32{9}, Samples: 1}}
	settings := model.Generation{MaxNewTokens: 12}
	completions := generate(t, m, settings, requests...)
	for i, request := range requests {
		ids := slices.Clone(request.Prompt)
		for range settings.MaxNewTokens {
			logProbs := nextLogProbs(t, m, ids)
			ids = append(ids, int32(slices.Index(logProbs, slices.Max(logProbs))))
		}
		assert.Equal(t, model.Completion{IDs: ids[len(request.Prompt):], CutOff: true}, completions[i][0])
	}
}

func TestContinuousBatchingGivesEachSampleWhatItWouldGetAlone(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "qwen3.5"), nil) // which has both kinds of cache
	random := rand.New(rand.NewPCG(7, 9))
	var requests []model.Request
	for i, samples := range []int{3, 20, 1, 5, 2, 4, 6, 3} {
		requests = append(requests, model.Request{Prompt: testmodel.RandomIDs(random, 1+random.IntN(30)), Samples: samples, Seed: uint64(i)})
	}
	settings := model.Generation{Sampling: kernels.Sampling{Temperature: 3}, MaxNewTokens: 160, Rows: 16}
	settings.Stop = func(ids []int32) bool { return ids[len(ids)-1] == 3 && ids[0] > 2 } // so that a few run to the limit
	alive := pjrt.BuffersAlive()
	together := generate(t, m, settings, requests...)
	assert.Equal(t, alive, pjrt.BuffersAlive())

	settings.Rows = 1
	longest := 0
	for i, request := range requests {
		assert.Equal(t, generate(t, m, settings, request)[0], together[i])
		for _, completion := range together[i] {
			assert.Equal(t, !settings.Stop(completion.IDs), completion.CutOff)
			longest = max(longest, len(completion.IDs))
		}
	}
	assert.Greater(t, longest, 128, "the cache must have grown for this test to cover that")
}

func TestSamplersSideBySideGiveWhatOneGives(t *testing.T) {
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "mistral"), nil)
	requests := []model.Request{{Prompt: []int32{1, 2, 3}, Samples: 7}, {Prompt: []int32{4}, Samples: 50, Seed: 1}, {Prompt: []int32{1, 2, 5, 6}, Samples: 9}}
	settings := model.Generation{Sampling: kernels.Sampling{Temperature: 2}, MaxNewTokens: 12, StopIDs: []int32{3}}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	together := generate(t, m, settings, requests...)
	settings.Rows = 16
	assert.Equal(t, generate(t, m, settings, requests...), together)
}

func TestALongGreedyRunSurvivesTheCacheGrowing(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "qwen3"), nil)
	prompt := []int32{5, 1, 8}
	ids := generate(t, m, model.Generation{MaxNewTokens: 140}, model.Request{Prompt: prompt, Samples: 1})[0][0].IDs
	for length := 124; length < 140; length++ {
		logProbs := nextLogProbs(t, m, slices.Concat(prompt, ids[:length]))
		assert.Equal(t, slices.Max(logProbs), logProbs[ids[length]])
	}
}

func TestEachSamplesFirstTokenFollowsTheModelsDistribution(t *testing.T) {
	const samples = 4000
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "llama"), nil)
	prompt := []int32{4, 2}
	counts := make([]float64, testmodel.Vocabulary)
	settings := model.Generation{Sampling: kernels.Sampling{Temperature: 1}, MaxNewTokens: 1}
	for _, completion := range generate(t, m, settings, model.Request{Prompt: prompt, Samples: samples})[0] {
		counts[completion.IDs[0]]++
	}
	for id, logProb := range nextLogProbs(t, m, prompt) {
		expected := samples * math.Exp(logProb)
		assert.InDelta(t, expected, counts[id], 1+4*math.Sqrt(expected))
	}
}

// entropyAfter is that of the next token, by the training pass.
func entropyAfter(t *testing.T, m *model.Model, context []int32) (entropy float64) {
	for _, logProb := range nextLogProbs(t, m, context) {
		entropy -= math.Exp(logProb) * logProb
	}
	return entropy
}

// Granite divides its logits. Phi-3's samples pause where LongRoPE changes.
func TestEachTokensEntropyIsThatOfTheTrainingPass(t *testing.T) {
	for _, family := range []string{"granite3", "phi3"} {
		m := testmodel.Load(t, device.F32, model.Source{Dir: "testdata/" + family}, nil)
		m.Temperature = 0.7
		prompt := []int32{4, 2, 9}
		settings := model.Generation{Sampling: kernels.Sampling{Temperature: 0.7, TopK: 9}, MaxNewTokens: 24, Entropies: true}
		whole := generate(t, m, settings, model.Request{Prompt: prompt, Samples: 1})[0][0]
		require.Len(t, whole.Entropies, 24)
		for i, entropy := range whole.Entropies {
			if family == "phi3" && len(prompt)+i == 16 {
				continue // the training pass counts the token that it scores, and so changes RoPE one token sooner
			}
			assert.InDelta(t, entropyAfter(t, m, slices.Concat(prompt, whole.IDs[:i])), entropy, 1e-4, "%s, token %d", family, i)
		}

		settings.StopIDs = whole.IDs[:1]
		stopped := generate(t, m, settings, model.Request{Prompt: prompt, Samples: 1})[0][0]
		assert.Equal(t, whole.Entropies[:1], stopped.Entropies, "the stop id has one too")
	}
}

func TestARequestsOwnLimitTruncatesItAndAStopIDIsKept(t *testing.T) {
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "llama"), nil)
	request := model.Request{Prompt: []int32{1, 2}, Samples: 1}
	settings := model.Generation{MaxNewTokens: 6}
	ids := generate(t, m, settings, request)[0][0].IDs
	request.Limit = 2
	assert.Equal(t, model.Completion{IDs: ids[:2], CutOff: true}, generate(t, m, settings, request)[0][0])
	settings.StopIDs = ids[:1]
	assert.Equal(t, model.Completion{End: ids[:1]}, generate(t, m, settings, request)[0][0])
}

func TestGenerationStopsWhenCancelled(t *testing.T) {
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "llama"), nil)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := m.Generate(ctx, []model.Request{{Prompt: []int32{1, 2}, Samples: 4}}, model.Generation{MaxNewTokens: 2, Rows: 1, OnFinish: cancel})
	assert.ErrorIs(t, err, context.Canceled)
}
