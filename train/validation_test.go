package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheBestWeightsAreThoseWithTheLowestValidationLoss(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	pair := write(t, "pairs.jsonl", `{"prompt": "1+1+1?", "chosen": "Step 1: 2", "rejected": "Step 1: 3"}`)
	opposite := write(t, "pairs.jsonl", `{"prompt": "1+1+1?", "chosen": "Step 1: 3", "rejected": "Step 1: 2"}`)
	out := t.TempDir()
	logged := stderrOf(t, "dpo --dtype f32 --max-steps 5 --eval-steps 2 --logging-steps 2 --keep best --lr 0.001 --lr-warmup 0",
		"--model", model, "--data", pair, "--eval-data", opposite, "--out", out)
	assert.Equal(t, []float64{2, 4, 5}, metric(t, out, "step"))
	assert.True(t, slices.IsSorted(metric(t, out, "eval_loss")), "training only harms the opposite pair")
	assert.Contains(t, logged, "keeping the weights of step 2 of 5")

	margin := func(model string) float64 {
		const beta = 0.1
		rows := tempPath(t, "rows")
		succeed(t, "logprobs --dtype f32 --model", model, "--data", opposite, "--out", rows)
		chosen := column[float64](t, rows, "ref_chosen_logps")[0]
		rejected := column[float64](t, rows, "ref_rejected_logps")[0]
		return beta * (chosen - rejected)
	}
	assert.InDelta(t, metric(t, out, "eval_rewards/margins")[0], margin(out)-margin(model), 1e-5)
}

func TestEveryTrainingVerbEvaluatesHeldOutRows(t *testing.T) {
	t.Parallel()
	problems := sumProblems(t)
	labelled := labelledSolutions(t)
	comparisons := tempPath(t, "comparisons")
	succeed(t, "pairs --kind pairwise --data", sampledSolutions(t), "--out", comparisons)
	few := write(t, "few.jsonl", lines(read(t, problems))[:4]...)
	for _, c := range []struct {
		metric string
		flags  []any
	}{
		{"eval_loss", []any{"sft --data", problems, "--eval-data", few}},
		{"eval_reward", []any{"grpo", shortCompletions, "--data", problems, "--eval-data", few}},
		{"eval_accuracy", []any{"prm --data", labelled}},
		{"eval_loss", []any{"prm --kind generative --verdict-prompt {question}{steps} --data", labelled}},
		{"eval_rewards/accuracies", []any{"prm --kind pairwise --compare-prompt {question}{first}|{second} --data", comparisons}},
	} {
		out := t.TempDir()
		succeed(t, c.flags, "--max-steps 1 --batch-size 2 --keep best --model", tinyModel(t), "--out", out)
		assert.Len(t, metric(t, out, c.metric), 1, "%v", c.flags)
	}
}
