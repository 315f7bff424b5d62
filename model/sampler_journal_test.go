package model_test

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/internal/journal"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

func TestInterruptedSamplingLosesNoFinishedSampleAndEndsAlike(t *testing.T) {
	m := loadWithKernels(t, device.BF16, "qwen2") // in which a changed order of sums soon changes a token
	random := rand.New(rand.NewPCG(3, 4))
	var requests []model.Request
	for i := range 30 {
		requests = append(requests, model.Request{Prompt: testmodel.RandomIDs(random, 1+random.IntN(40)), Samples: 6, Seed: uint64(i)})
	}
	path := filepath.Join(t.TempDir(), "journal")
	sample := func(path string, interruptAfter int64) (completions [][]model.Completion, tokens int64, err error) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var finished, generated atomic.Int64
		settings := model.Generation{Sampling: kernels.Sampling{Temperature: 2}, MaxNewTokens: 150, Rows: 32}
		settings.Stop = func(ids []int32) bool {
			generated.Add(1)
			return len(ids) > 5*int(ids[0])
		}
		settings.OnFinish = func() {
			if finished.Add(1) == interruptAfter {
				interrupt()
			}
		}
		err = journal.Keep[model.Completion](ctx, path, func() {}, func(ctx context.Context) (err error) {
			completions, err = m.Generate(ctx, requests, settings)
			return err
		})
		return completions, generated.Load(), err
	}

	whole, allTokens, err := sample(filepath.Join(t.TempDir(), "uninterrupted"), 0)
	require.NoError(t, err)
	_, _, err = sample(path, 100)
	require.ErrorIs(t, err, context.Canceled)
	resumed, laterTokens, err := sample(path, 0)
	require.NoError(t, err)
	assert.Equal(t, whole, resumed)
	assert.Less(t, laterTokens, allTokens*2/3)

	replayed, tokens, err := sample(path, 0)
	require.NoError(t, err)
	assert.Equal(t, whole, replayed)
	assert.Zero(t, tokens)
}
