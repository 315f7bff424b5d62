package main

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/examples/tiny"
	"fullstep/train/cli"
)

func TestGRPOIsPaidWhatTheVerifierSays(t *testing.T) {
	dir := t.TempDir()
	model, problems, err := tiny.Sums(t.Context(), dir)
	require.NoError(t, err)
	out := filepath.Join(dir, "grpo")
	arguments := []string{"grpo", "--model", model, "--data", problems, "--out", out, "--max-new-tokens", "32", "--max-steps", "1", "--temperature", "0.5"}
	require.NoError(t, cli.Run(t.Context(), append(arguments, "--grader", "concise"), io.Discard, cli.Verifier(concise)))

	accuracy, err := tiny.Metric(out, "accuracy")
	require.NoError(t, err)
	reward, err := tiny.Metric(out, "reward")
	require.NoError(t, err)
	require.Positive(t, accuracy[0])
	const characters = len("Step 1: 2\nStep 2: 3\nThe answer is: 3")
	assert.InDelta(t, accuracy[0]*(1-0.001*float64(characters)), reward[0], 1e-3*accuracy[0])

	err = cli.Run(t.Context(), arguments, io.Discard, cli.Verifier(concise))
	assert.ErrorContains(t, err, `--grader was "concise" and is now ""`)
}
