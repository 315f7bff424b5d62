package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRowsThatCannotBeTrainedOnAreLeftOutAndCounted(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	tagged := write(t, "tagged.jsonl",
		`{"input": "q step 1: a ки\nb ки", "label": "q step 1: a +\nb -"}`,
		`{"input": "q a ки", "label": "q a +"}`)
	logged := stderrOf(t, "prm --model", model, "--data", tagged, "--out", t.TempDir())
	assert.Regexp(t, `left out 1 of 2 rows in which "input" is not .*tagged.jsonl:2`, logged)

	graded := write(t, "graded.jsonl",
		`{"question": "q", "completion": "a", "correct": true}`,
		`{"question": "r", "completion": "a", "correct": false}`,
		`{"question": "s", "completion": "a", "correct": null}`)
	logged = stderrOf(t, "sft --model", model, "--data", graded, "--out", t.TempDir())
	assert.Contains(t, logged, "sft: 1 examples")
}

func TestInspectShowsStepsAndTrainingCountsRowsThatAreTooLong(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	pairs := write(t, "pairs.jsonl",
		`{"question": "1+1+1?", "chosen": "Step 1: 2\nStep 2: 3", "rejected": "4"}`,
		`{"question": "1+1+2?", "chosen": "`+strings.Repeat("9", 200)+`", "rejected": "4"}`)
	shown := stdoutOf(t, "inspect --model", model, "--data", pairs)
	assert.Contains(t, shown, `"Step 2: 3<|end|>"`)
	assert.Contains(t, shown, "pairs.jsonl:2 would be left out")
	logged := stderrOf(t, "dpo --loss step --model", model, "--data", pairs, "--out", t.TempDir())
	assert.Contains(t, logged, "left out 1 of 2 rows longer than --max-length")
}
