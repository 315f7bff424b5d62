package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStepDPOsPairsStartWhereTheSolutionsDiverge(t *testing.T) {
	t.Parallel()
	solutions := write(t, "s.jsonl",
		`{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 2\nStep 2: 3\nThe answer is: 3"}`,
		`{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 2\nStep 2: 4\nThe answer is: 4"}`,
		`{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 2\nStep 2: 4\nThe answer is: 5"}`)
	pairs := tempPath(t, "pairs")
	succeed(t, "pairs --kind step-dpo --out", pairs, "--data", solutions)
	assert.Equal(t, []string{"Step 1: 2\n"}, column[string](t, pairs, "prefix"))
	assert.Equal(t, []string{"Step 2: 3\n"}, column[string](t, pairs, "chosen"))
	assert.Equal(t, []string{"Step 2: 4\n"}, column[string](t, pairs, "rejected"))
	succeed(t, "dpo --loss step --model", tinyModel(t), "--data", pairs, "--out", t.TempDir())
}

func TestComparisonsComeFromPRM800KsRatedSteps(t *testing.T) {
	t.Parallel()
	row := `{"question": {"problem": "1+1?", "ground_truth_answer": "2"}, "label": {"steps": [` +
		`{"completions": [{"text": "a", "rating": 1}], "chosen_completion": 0},` +
		`{"completions": [{"text": "b", "rating": -1}, {"text": "c", "rating": 1}], "chosen_completion": 1}]}}`
	comparisons := stdoutOf(t, "pairs --kind pairwise --data", write(t, "p.jsonl", row))
	assert.Contains(t, comparisons, `"first":"a\n\nc\n\n","second":"a\n\nb\n\n","first_better":true`)
}
