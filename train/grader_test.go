package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"fullstep/solve"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func graderFlag(command string) []string {
	return []string{"--grader", command}
}

func TestACustomGraderVerifiesForEveryVerb(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	problems := sumProblems(t)
	solutions := sampledSolutions(t)

	// awk buffers its output, as most programs do.
	acceptEven := graderFlag(`awk '{print (/"completion":"[^"]*The answer is: [0-9]*[02468]"/ ? "true" : "false")}'`)
	even := regexp.MustCompile(`The answer is: \d*[02468]$`)
	for _, verb := range [][]any{
		{"sample --limit 8 --model", model, "--data", problems, shortCompletions},
		{"grade --data", solutions},
		{"eval --candidates", solutions},
	} {
		out := tempPath(t, "rows")
		succeed(t, verb, "--out", out, acceptEven)
		correct := column[bool](t, out, "correct")
		require.Contains(t, correct, true, verb[0])
		require.Contains(t, correct, false, verb[0])
		for i, text := range column[string](t, out, "completion") {
			assert.Equal(t, even.MatchString(text), correct[i], "%s: %s", verb[0], text)
		}
	}

	rejectAll := graderFlag(`sed 's/.*/{"correct": false}/'`)
	labelled := tempPath(t, "labelled")
	succeed(t, "label --method rollout --limit 4 --model", model, "--data", solutions, shortCompletions, "--out", labelled, rejectAll)
	for _, labels := range column[[]bool](t, labelled, "labels") {
		assert.False(t, labels[0])
	}

	acceptAll := graderFlag("sed 's/.*/1/'")
	grpo := tempPath(t, "grpo")
	succeed(t, "grpo --max-steps 1 --batch-size 2 --model", model, "--data", problems, shortCompletions, "--out", grpo, acceptAll)
	assert.InDelta(t, 1, metric(t, grpo, "reward")[0], 1e-9)

	run := tempPath(t, "run")
	assert.Contains(t, refuse(t, recipeFlags(t, run), "--warmup off --sample-limit 4", acceptAll), "right")
	assert.NotContains(t, column[bool](t, filepath.Join(run, "eval/base-test/rows.jsonl"), "correct"), false)
}

func TestAGraderSeesTextAsText(t *testing.T) {
	t.Parallel()
	canary := tempPath(t, "canary")
	rows := write(t, "rows.jsonl",
		fmt.Sprintf(`{"answer": "x", "completion": "$(touch %s)\n'", "tests": [1]}`, canary),
		`{"answer": "y", "completion": "free text"}`)
	graded := stdoutOf(t, "grade --data", rows, graderFlag(`awk '{print /"tests":\[1\]/ ? "True" : "0"}'`))
	assert.Regexp(t, `"correct":true}\n.*"correct":false}`, graded)
	assert.NoFileExists(t, canary)

	votes := write(t, "votes.jsonl", `{"question": "q", "answer": "-", "candidates": ["cat", "dog", "dog"]}`)
	e := summary[solve.Evaluation](t, "eval --candidates", votes, graderFlag(`awk '{print /"completion":"dog"/}'`))
	assert.Equal(t, 1.0, e.Accuracy.Value, "text without a marked answer votes for itself")
}
