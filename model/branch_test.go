package model_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

// generateCounting also gives the number of tokens that Stop saw.
func generateCounting(t *testing.T, m *model.Model, settings model.Generation, requests ...model.Request) ([][]model.Completion, int) {
	var tokens atomic.Int64
	settings.Stop = func(ids []int32) bool {
		tokens.Add(1)
		return len(ids) > 20 && ids[len(ids)-1] == 7
	}
	return generate(t, m, settings, requests...), int(tokens.Load())
}

func TestSamplesThatShareARowComeOutAsTheyDoAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var requests []model.Request
	for i := range 10 {
		requests = append(requests, model.Request{Prompt: testmodel.RandomIDs(random, 1+random.IntN(40)), Samples: 12, Seed: uint64(i), Limit: 60 + 12*i})
	}
	for family, precision := range map[string]device.Precision{"qwen2": device.BF16, "llama": device.F32} {
		m := loadWithKernels(t, precision, family)
		for name, c := range map[string]struct {
			temperature float64
			tokens      int
			mostSteps   float64 // as a share of those that separate rows would need
		}{
			"they never part":                     {0, 150, 0.3},
			"they part late, as the cache grows":  {0.02, 150, 0.7},
			"they part at once":                   {1, 150, 1.5},
			"more of them part than can be saved": {0.1, 30, 1.5},
		} {
			settings := model.Generation{Sampling: kernels.Sampling{Temperature: c.temperature}, MaxNewTokens: c.tokens, Rows: 16, Entropies: true}
			before := m.Device().Profile()["decode"].Runs
			together, seen := generateCounting(t, m, settings, requests...)
			steps := m.Device().Profile()["decode"].Runs - before
			total := 0
			for i, request := range requests { // whose samples then have a row each
				alone, tokens := generateCounting(t, m, settings, request)
				assert.Equal(t, alone[0], together[i], "%s: %s", family, name)
				total += tokens
			}
			assert.Equal(t, total, seen, "%s: %s", family, name)
			assert.LessOrEqual(t, float64(steps*settings.Rows)/float64(total), c.mostSteps, "%s: %s", family, name)
		}
	}
}
