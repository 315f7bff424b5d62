package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The page's commands run through a shell, on the tiny model and its sums.
func TestTheWalkthroughsCommandsWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	scaledDown := strings.NewReplacer(
		"HuggingFaceTB/SmolLM2-135M-Instruct", tinyModel(t),
		"examples/conversions.jsonl", sumProblems(t),
		"--out runs/first ", "--out runs/first --warmup on --lora-rank 4 --samples 4 --batch-size 4 --max-steps 2 --round-size 16 --keep last ",
		"--max-new-tokens 64", shortCompletions,
	)
	var stdout, stderr strings.Builder
	commands := regexp.MustCompile(`(?m)^    \$ fullstep (.*)$`).FindAllStringSubmatch(read(t, "../docs/walkthrough.md"), -1)
	require.GreaterOrEqual(t, len(commands), 5)
	for _, found := range commands {
		line := exec.CommandContext(t.Context(), "sh", "-c", `"$0" `+scaledDown.Replace(found[1]), program)
		line.Dir = dir
		line.Env = command(t.Context()).Env
		line.Stdout = &stdout
		line.Stderr = &stderr
		require.NoError(t, line.Run(), "%s\n%s", found[1], &stderr)
	}

	t.Run("every planned stage is entered, in order", func(t *testing.T) {
		var planned, entered []string
		for _, match := range regexp.MustCompile(`(?m)^  (\d+)\. (\S+)`).FindAllStringSubmatch(stderr.String(), -1) {
			planned = append(planned, match[1]+" "+match[2])
		}
		for _, match := range regexp.MustCompile(`(?m)^stage (\d+) of 10: ([\w-]+)`).FindAllStringSubmatch(stderr.String(), -1) {
			entered = append(entered, match[1]+" "+match[2])
		}
		require.Len(t, planned, 10)
		assert.Equal(t, planned, slices.Compact(entered))
	})
	t.Run("the output has what the page shows", func(t *testing.T) {
		for _, wanted := range []string{`"greedy_accuracy"`, `"correct": false`, "\nThe model is ", "chat --model runs/first --reward-model runs/first\n", "\nreward  step\n"} {
			assert.Contains(t, stdout.String(), wanted)
		}
		assert.Contains(t, stderr.String(), "export: rounding to q8_0 changes a token's log-probability by")
		assert.Contains(t, read(t, dir, "runs/first-gguf/Modelfile"), "FROM ./model.gguf")
	})
	t.Run("an export's card has the run, and no folder of this machine", func(t *testing.T) {
		card := read(t, dir, "runs/first-export/README.md")
		assert.Regexp(t, `(?s)Its base is "base".*## Results\n\n    The model is .*## Command\n\n    fullstep run --model base --data sums.jsonl`, card)
		assert.NotContains(t, card, filepath.Dir(tinyModel(t)))
	})
}
