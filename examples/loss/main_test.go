package main

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/examples/tiny"
	"fullstep/train/cli"
)

func TestSimPOStartsAtItsFormulaAndFalls(t *testing.T) {
	dir := t.TempDir()
	model, _, err := tiny.Sums(t.Context(), dir)
	require.NoError(t, err)
	pairs := filepath.Join(dir, "pairs.jsonl")
	require.NoError(t, os.WriteFile(pairs, []byte(`{"question": "1+1+1?", "chosen": "Step 1: 7", "rejected": "Step 1: 2\nStep 2: 3"}`), 0o644))
	run := func(arguments ...string) []byte {
		var stdout bytes.Buffer
		arguments = append(arguments, "--dtype", "f32", "--model", model, "--data", pairs)
		require.NoError(t, cli.Run(t.Context(), arguments, &stdout, cli.Loss(simPO)))
		return stdout.Bytes()
	}

	var before struct {
		Chosen   []float64 `json:"chosen_token_logps"`
		Rejected []float64 `json:"rejected_token_logps"`
	}
	require.NoError(t, json.Unmarshal(run("logprobs", "--per-token"), &before))
	lead := mean(before.Chosen) - mean(before.Rejected)

	out := filepath.Join(dir, "simpo")
	run("dpo", "--loss", "simpo", "--beta", "2", "--lr", "0.01", "--max-steps", "20", "--out", out)
	losses, err := tiny.Metric(out, "loss")
	require.NoError(t, err)
	assert.InDelta(t, math.Log1p(math.Exp(0.5-2*lead)), losses[0], 1e-4)
	assert.Less(t, losses[19], losses[0]/4)
	assert.NoDirExists(t, filepath.Join(out, "reference"))
	assert.FileExists(t, filepath.Join(out, "final", "adapter_model.safetensors"))
}

func mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}
