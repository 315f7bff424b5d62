package main

import (
	"fmt"
	"testing"

	"fullstep/prm"

	"github.com/stretchr/testify/assert"
)

func TestRolloutsLabelAStepByWhereItLeads(t *testing.T) {
	t.Parallel()
	var rows []string
	for _, n := range "239" {
		rows = append(rows, fmt.Sprintf(`{"question": "1+1+1?", "completion": "Step 1: %c\nStep 2: %[1]c\nThe answer is: %[1]c"}`, n))
	}
	completer := tempPath(t, "sft") // it repeats whatever number it is given
	succeed(t, "sft --model", tinyModel(t), "--data", write(t, "rows.jsonl", rows...), "--lora-rank 0 --max-steps 120 --lr 0.01 --out", completer)

	solutions := write(t, "solutions.jsonl",
		`{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 3\nStep 2: 3\nThe answer is: 3"}`,
		`{"question": "1+1+2?", "answer": "", "completion": "4"}`,
		`{"question": "0+0+0?", "answer": 0, "completion": "The answer is: 0"}`,
		`{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 3\nStep 2: 3\nThe answer is: 9"}`,
		`{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 9\nStep 2: 9\nThe answer is: 9"}`)
	labels := [][]bool{{true, true, true}, {true}, {true, true, false}, {false, false, false}}
	continuationsByMethod := map[string][]int{
		"rollout": {8, 0, 0, 8},
		"bisect":  {0, 0, 8, 4},
	}
	for method, continuations := range continuationsByMethod {
		out := tempPath(t, "labelled")
		logged := stderrOf(t, "label --method", method, "--model", completer, "--data", solutions, "--samples 4 --temperature 0.3", shortCompletions, "--out", out)
		assert.Equal(t, labels, column[[]bool](t, out, "labels"), method)
		tokens := 0
		for i, cost := range column[prm.RolloutCost](t, out, "rollouts") {
			assert.Equal(t, continuations[i], cost.Continuations, method)
			tokens += cost.Tokens
		}
		assert.Contains(t, logged, fmt.Sprintf("of %d tokens in all", tokens))
		assert.Contains(t, logged, `left out 1 of 5 rows with an empty "answer"`)
	}
}
