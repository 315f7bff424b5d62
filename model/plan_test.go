package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

// billionPlanner plans for a model of 0.97 billion weights in its layers, and 2 million in its embedding.
func billionPlanner(t *testing.T) model.MemoryPlanner {
	config := model.Config{Layers: 16, Width: 2048, Heads: 32, KeyValueHeads: 8, HeadWidth: 64, MLPWidth: 8192, Vocabulary: 1024, TiedEmbeddings: true}
	return model.MemoryPlanner{Config: config, Device: testmodel.Device(t, device.F32)}
}

func TestAPlanHalvesTheMicroBatchOnceBeforeItRecomputes(t *testing.T) {
	planner := billionPlanner(t)
	work := model.Work{Trains: true, LoRARank: 8, Devices: 1, Tokens: 100}
	plan := func(recompute bool, tokens int) model.Work {
		planned := work
		planned.Recompute = recompute
		planned.Tokens = tokens
		return planned
	}
	// Each way is chosen when it just fits in 85% of the memory.
	for _, want := range []model.Work{plan(false, 1024), plan(false, 512), plan(true, 1024), plan(true, 512), plan(true, 256)} {
		planner.Free = int64(float64(planner.Needs(want))/0.85) + 2
		planned, microBatchTokens := planner.Plan(work)
		assert.Equal(t, want, planned)
		assert.Equal(t, want.Tokens, microBatchTokens)
	}

	planner.Free = 0
	planner.Recompute = "off"
	planner.MicroBatchTokens = 64
	planned, microBatchTokens := planner.Plan(work)
	assert.Equal(t, plan(false, 100), planned, "the user's choices stand, and the longest example must still fit")
	assert.Equal(t, 64, microBatchTokens)
}

func TestWorkThatCannotFitIsRefusedWithTheMildestRemedy(t *testing.T) {
	const mebibyte = 1 << 20
	planner := billionPlanner(t)
	// The weights take 3.6 GiB in f32, 0.9 in int8 and 0.5 in nf4. Training all takes four times 3.6. The program takes 0.2.
	inference, training := model.Work{Devices: 1}, model.Work{Trains: true, Devices: 1, Tokens: 256}
	for _, c := range []struct {
		work model.Work
		free int64
		want string
	}{
		{inference, 2048, "fit with --quantize int8 ("},
		{inference, 1000, "fit with --quantize nf4 ("},
		{inference, 500, "No one setting"},
		{training, 8192, "fit with --lora-rank 16 ("},
		{training, 2500, "fit with --lora-rank 16 --quantize int8 ("},
	} {
		planner.Free = c.free * mebibyte
		assert.ErrorContains(t, planner.Check("the model", c.work), c.want)
	}
	planner.Free = 16 * 1024 * mebibyte
	assert.NoError(t, planner.Check("the model", training))
}
