package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/examples/tiny"
	"fullstep/train/cli"
	"fullstep/train/recipe"
	"fullstep/train/rl"
)

func TestARecipeRepeatsAStageOnlyInANewRound(t *testing.T) {
	dir := t.TempDir()
	model, problems, err := tiny.Sums(t.Context(), dir)
	require.NoError(t, err)
	out := filepath.Join(dir, "run")
	run := func(between func(*recipe.Pipeline)) error {
		twice := recipe.Recipe{Name: "twice", Train: func(ctx context.Context, p *recipe.Pipeline) error {
			if err := p.RL(ctx, rl.DefaultGRPO()); err != nil {
				return err
			}
			between(p)
			return p.RL(ctx, rl.DefaultGRPO())
		}}
		arguments := []string{"--recipe", "twice", "--model", model, "--data", problems, "--out", out,
			"--warmup", "off", "--max-new-tokens", "32", "--max-steps", "1"}
		return cli.Run(t.Context(), arguments, io.Discard, cli.Recipe(twice))
	}

	assert.ErrorContains(t, run(func(*recipe.Pipeline) {}), `two stages called "grpo"`)
	require.NoError(t, run((*recipe.Pipeline).NextRound))
	assert.DirExists(t, filepath.Join(out, "round-2", "grpo", "final"))
	assert.NoDirExists(t, filepath.Join(out, "set-aside"))
}

func TestEachStageStartsFromTheLastAndTheRunResumes(t *testing.T) {
	dir := t.TempDir()
	model, problems, err := tiny.Sums(t.Context(), dir)
	require.NoError(t, err)
	out := filepath.Join(dir, "run")
	run := func() string {
		var stdout strings.Builder
		arguments := []string{"--recipe", "rft-then-dpo", "--model", model, "--data", problems, "--out", out,
			"--warmup", "off", "--loss", "dpo", "--max-new-tokens", "32", "--keep", "last", "--sample-limit", "16", "--max-steps", "2"}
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
