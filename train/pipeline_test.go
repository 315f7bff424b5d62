package main

import (
	"math"
	"strings"
	"testing"

	"fullstep/solve"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheVerbsChainThroughFiles(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	problems := sumProblems(t)

	solutions := tempPath(t, "solutions")
	succeed(t, "sample --model", model, "--data", problems, "--samples 4", shortCompletions, "--out", solutions)
	assert.Equal(t, read(t, solutions), stdoutOf(t, "grade --data", solutions), "sample has graded as grade does")
	assert.Equal(t, 63, column[int](t, solutions, "index")[255], "unknown columns pass through, in order")

	labelled := tempPath(t, "labelled")
	succeed(t, "label --data", solutions, "--out", labelled)
	rewardModel := tempPath(t, "prm")
	assert.Contains(t, stdoutOf(t, "prm --model", model, "--data", labelled, "--folds 2 --max-steps 3 --out", rewardModel), `"auc"`)

	scored := tempPath(t, "scored")
	succeed(t, "score --reward-model", rewardModel, "--data", solutions, "--out", scored)
	steps := column[[]string](t, scored, "completions")
	for i, rewards := range column[[]float64](t, scored, "step_rewards") {
		require.Len(t, rewards, len(steps[i]))
	}

	pairs := tempPath(t, "pairs")
	succeed(t, "pairs --top 1 --data", scored, "--out", pairs)
	withLogProbs := tempPath(t, "logprobs")
	succeed(t, "logprobs --model", model, "--data", pairs, "--out", withLogProbs)

	losses := func(out, flags string) []float64 {
		succeed(t, "dpo --model", model, "--data", withLogProbs, "--max-steps 6 --batch-size 4 --lr 0.001 --dtype f32 --out", out, flags)
		return metric(t, out, "loss")
	}
	policy := tempPath(t, "dpo")
	plain := losses(policy, "")
	assert.InDelta(t, math.Ln2, plain[0], 1e-6)
	assert.InDeltaSlice(t, plain, losses(tempPath(t, "flat"), "--loss full-step --gamma 0"), 1e-5)
	assert.InDeltaSlice(t, plain, losses(tempPath(t, "stored"), "--reference rows"), 5e-3, "logprobs may have run in bf16")
	assert.NotEqual(t, plain[5], losses(tempPath(t, "weighted"), "--loss full-step --gamma 9")[5])

	answers := tempPath(t, "answers")
	greedy := summary[solve.Evaluation](t, "eval --model", policy, "--data", problems, shortCompletions, "--out", answers)
	correct := strings.Count(read(t, answers), `"correct":true`)
	assert.InDelta(t, float64(correct)/64, greedy.Accuracy.Value, 1e-9)
	vote := summary[solve.Evaluation](t, "eval --strategy vote --model", policy, "--data", problems, shortCompletions)
	assert.Less(t, vote.Accuracy.Low, vote.Accuracy.Value)
}
