package main

import (
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
)

func TestCtrlCSavesAndOtherSettingsAreRefusedByName(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "sft")
	flags := []any{"sft --model", tinyModel(t), "--data", sumProblems(t), "--out", out, "--max-steps 100000 --save-steps 0"}
	p := interrupt(t, os.Interrupt, filepath.Join(out, "metrics.jsonl"), flags)
	assert.Equal(t, statusFailure, p.ProcessState.ExitCode())
	assert.Contains(t, p.stderr.String(), "the same command goes on")
	lastStep := len(metric(t, out, "step"))
	assert.DirExists(t, checkpoints.StepDir(out, lastStep))
	assert.Contains(t, refuse(t, flags, "--seed 3"), `--seed was "0" and is now "3"`)
}

func TestKilledLabellingResumesFromItsLastPiece(t *testing.T) {
	t.Parallel()
	flags := []any{"label --method rollout --labels soft --samples 24 --model", tinyModel(t), "--data", sampledSolutions(t), shortCompletions}
	out := tempPath(t, "labelled")
	interrupt(t, os.Kill, filepath.Join(out+".partial", "pieces", "0-*.jsonl"), flags, "--out", out)
	succeed(t, flags, "--out", out)
	assert.True(t, stdoutOf(t, flags) == read(t, out))
}

func TestAnInterruptedTreeSearchLosesOneNodeOfEachTree(t *testing.T) {
	t.Parallel()
	flags := []any{"solve", treeSearchFlags(t, sumProblems(t)), "--limit 16 --nodes 12"}
	out := tempPath(t, "out")
	savedTrees := filepath.Join(out+".partial", "pieces", "0-unfinished.json")
	interrupted := interrupt(t, os.Interrupt, savedTrees, flags, "--out", out)
	assert.Contains(t, interrupted.stderr.String(), "the same command goes on")

	// A mark in the saved trees shows that they are resumed, and not grown again.
	marked := regexp.MustCompile(`"tokens": \d+`).ReplaceAllString(read(t, savedTrees), `"tokens": 7000000`)
	writeAt(t, savedTrees, marked)
	succeed(t, flags, "--out", out)
	resumed := read(t, out)
	assert.Contains(t, resumed, `"tokens":7000`)

	uninterrupted := stdoutOf(t, flags)
	tokenCounts := regexp.MustCompile(`"tokens":\d+`)
	assert.Equal(t, tokenCounts.ReplaceAllString(uninterrupted, ""), tokenCounts.ReplaceAllString(resumed, ""))
}

func TestCheckpointsSurviveASecondRunASignalAndAFailedWrite(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	flags := []any{"sft --max-steps 300 --batch-size 2 --save-steps 50 --model", tinyModel(t), "--data", sumProblems(t), "--out", out}
	first := command(t.Context(), flags)
	first.stopWhenExists(t, checkpoints.StepDir(out, 50), func() {
		require.NoError(t, first.Process.Signal(syscall.SIGSTOP))
		assert.Contains(t, refuse(t, flags), "in use by another run")
		require.NoError(t, first.Process.Signal(syscall.SIGTERM))
		require.NoError(t, first.Process.Signal(syscall.SIGCONT))
	})
	assert.Contains(t, first.stderr.String(), "interrupted")
	saved, err := checkpoints.Steps(out)
	require.NoError(t, err)

	// A limit on a file's size fails a write midway, as a full disk does.
	limited := command(t.Context(), flags)
	limited.Path = "/bin/sh"
	limited.Args = append([]string{"sh", "-c", `ulimit -f 80; exec "$@"`, "sh"}, limited.Args...)
	require.Error(t, limited.Run())
	assert.Regexp(t, `saving step \d+: .*file too large`, limited.stderr.String())
	assert.NotContains(t, limited.stderr.String(), "goroutine")
	after, err := checkpoints.Steps(out)
	require.NoError(t, err)
	assert.Equal(t, saved, after)

	succeed(t, flags)
	assert.Len(t, metric(t, out, "step"), 300)
	entries, err := os.ReadDir(out)
	require.NoError(t, err)
	for _, entry := range entries {
		assert.NotContains(t, entry.Name(), "tmp")
	}
}

func TestAFullDiskSaysToMakeRoom(t *testing.T) {
	t.Parallel()
	p := command(t.Context(), "grade --out /dev/full --data", write(t, "r.jsonl", `{"answer": 1, "completion": "1"}`))
	require.Error(t, p.Run())
	assert.Contains(t, p.stderr.String(), "make room")
}

func TestAHangUpSavesToo(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("the tests run under nohup, and so would the program")
	}
	out := tempPath(t, "sft")
	interrupt(t, syscall.SIGHUP, filepath.Join(out, "metrics.jsonl"), "sft --model", tinyModel(t), "--data", sumProblems(t), "--out", out, "--max-steps 100000 --save-steps 0")
	assert.DirExists(t, checkpoints.StepDir(out, len(metric(t, out, "step"))))
}

func TestCtrlCEndsAWaitForInput(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "graded")
	p := command(t.Context(), "grade --data - --out", out)
	_, err := p.StdinPipe()
	require.NoError(t, err)
	p.stopWhenExists(t, filepath.Join(filepath.Dir(out), ".graded.*"), func() { require.NoError(t, p.Process.Signal(os.Interrupt)) })
	assert.Contains(t, p.stderr.String(), "interrupted")
	assert.NoFileExists(t, out)
}
