package main

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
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

// truncateSamples rewrites a journal, as if each of its samples had been truncated after one token.
func truncateSamples(t *testing.T, path string) {
	const truncated = `{"IDs":[5],"CutOff":true}`
	var forged strings.Builder
	for _, match := range regexp.MustCompile(`"key":"([^"]+)"`).FindAllStringSubmatch(read(t, path), -1) {
		key := match[1]
		fmt.Fprintf(&forged, "{\"key\":%q,\"result\":%s,\"check\":%d}\n", key, truncated, crc32.ChecksumIEEE([]byte(key+truncated)))
	}
	writeAt(t, path, forged.String())
}

func TestInterruptedWorkKeepsItsFinishedSamples(t *testing.T) {
	t.Parallel()
	for verb, verbFlags := range map[string][]any{
		"label": {"--method bisect --samples 8 --data", sampledSolutions(t)},
		"solve": {"--strategy vote --samples 64 --limit 16 --data", sumProblems(t)},
	} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			flags := []any{verb, verbFlags, "--model", tinyModel(t), shortCompletions}
			if strings.Contains(succeed(t, flags, "--limit 1").stderr.String(), "no kernels") {
				t.Skip("the journal needs the CPU's kernels")
			}
			out := tempPath(t, "out")
			journal := filepath.Join(out+".partial", "sample-journals", "0.jsonl")
			interrupt(t, os.Interrupt, journal, flags, "--out", out)
			forgedOut := tempPath(t, "forged")
			require.NoError(t, os.CopyFS(forgedOut+".partial", os.DirFS(out+".partial")))

			succeed(t, flags, "--out", out)
			assert.True(t, stdoutOf(t, flags) == read(t, out))

			// Other samples in the journal give another result, which shows that they are not generated again.
			truncateSamples(t, filepath.Join(forgedOut+".partial", "sample-journals", "0.jsonl"))
			succeed(t, flags, "--out", forgedOut)
			assert.False(t, read(t, forgedOut) == read(t, out))
		})
	}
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
