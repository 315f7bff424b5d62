package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/examples/tiny"
	"fullstep/train/cli"
)

func TestEachStageStartsFromTheLastAndTheRunResumes(t *testing.T) {
	dir := t.TempDir()
	model, problems, err := tiny.Sums(t.Context(), dir)
	require.NoError(t, err)
	out := filepath.Join(dir, "run")
	run := func() string {
		var stdout strings.Builder
		arguments := []string{"--recipe", "rft-then-dpo", "--model", model, "--data", problems, "--out", out,
			"--warmup", "off", "--loss", "dpo", "--max-new-tokens", "32", "--sample-limit", "16", "--max-steps", "2"}
		require.NoError(t, cli.Run(t.Context(), arguments, &stdout, cli.Recipe(rftThenDPO)))
		return stdout.String()
	}
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(out, name))
		require.NoError(t, err)
		return string(content)
	}

	printed := run()
	assert.Regexp(t, `\nbase .*\ndpo `, printed)
	assert.Contains(t, read("dpo/config.yaml"), "model: "+filepath.Join(out, "rft")+"\n")
	assert.Contains(t, read("report.html"), "rft loss")
	assert.True(t, read("dpo/final/adapter_model.safetensors") == read("final/adapter_model.safetensors"))

	assert.Equal(t, printed, run())
	assert.NoDirExists(t, filepath.Join(out, "set-aside"))
}
