package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/examples/tiny"
	"fullstep/loss"
	"fullstep/train/cli"
	"fullstep/train/rl"
)

func TestTheBaselineIsTheMeanOfTheOthers(t *testing.T) {
	var group []rl.Rollout
	for _, reward := range []float64{1, 0, 0.5} {
		row := data.Sequence{IDs: []int32{9, 1, 2}, Start: 1}
		group = append(group, rl.Rollout{Sequence: row, Episode: loss.Episode{Row: row}.Whole(reward)})
	}
	examples, metrics, err := RLOO{}.Credit([][]rl.Rollout{group})
	require.NoError(t, err)
	for i, advantage := range []float64{0.75, -0.75, 0} {
		assert.Equal(t, []float64{advantage, advantage}, examples[i].Targets[0].Advantages)
	}
	assert.Equal(t, 0.5, metrics["reward"])
}

func TestRLOOIsAVerbThatRaisesAccuracy(t *testing.T) {
	dir := t.TempDir()
	model, problems, err := tiny.Sums(t.Context(), dir)
	require.NoError(t, err)
	out := filepath.Join(dir, "rloo")
	arguments := []string{"rloo", "--model", model, "--data", problems, "--out", out, "--beta", "0",
		"--max-new-tokens", "32", "--limit", "8", "--batch-size", "8", "--max-steps", "60", "--lr", "0.002"}
	require.NoError(t, cli.Run(t.Context(), arguments, io.Discard, extension))

	accuracy, err := tiny.Metric(out, "accuracy")
	require.NoError(t, err)
	gain := 0.0 // of the last six steps over the first six, since one step's 64 samples are noisy
	for i := range 6 {
		gain += (accuracy[len(accuracy)-1-i] - accuracy[i]) / 6
	}
	assert.Greater(t, gain, 0.1, accuracy)
	config, err := os.ReadFile(filepath.Join(out, "config.yaml"))
	require.NoError(t, err)
	assert.Contains(t, string(config), "\nclip: 0.2\n", "its own flags have their defaults, and are recorded")
}
