package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/solve"
)

// runResults is the part of results.json that says how the rounds went.
type runResults struct {
	Models []struct {
		Stage            string
		Kept             bool
		Validation, Test solve.Evaluation
	}
	Final   struct{ Stage string }
	Stopped string
}

func resultsOf(t *testing.T, run string) (results runResults) {
	require.NoError(t, json.Unmarshal([]byte(read(t, run, "results.json")), &results))
	return results
}

func TestAdaptiveRoundsEndOnTheBestModelAndSurviveBeingKilled(t *testing.T) {
	t.Parallel()
	flags := func(out string) []any {
		return []any{adaptiveFlags(t, out), "--warmup off --round-size 20 --max-steps 4 --save-steps 2 --validation-size 16"}
	}
	whole := tempPath(t, "run")
	assert.Contains(t, stdoutOf(t, flags(whole)), "rounds ended: ")
	assert.Contains(t, read(t, whole, "prm/final/fullstep.json"), `"implicit"`)
	assert.Contains(t, read(t, whole, "dpo/stage.json"), `"step-weights": "drop"`)

	checkFlags(t, "adaptive", whole, flags)

	first := column[int](t, filepath.Join(whole, "problems/sample-0-20.jsonl"), "index")
	for _, index := range column[int](t, filepath.Join(whole, "problems/sample-20-40.jsonl"), "index") {
		assert.NotContains(t, first, index, "a round has problems of its own")
	}

	results := resultsOf(t, whole)
	best := results.Models[0]
	for _, m := range results.Models {
		if m.Validation.Accuracy.Value >= best.Validation.Accuracy.Value {
			best = m
		}
		assert.Equal(t, m.Stage == "base" || m.Stage == results.Final.Stage, m.Test.Problems > 0, m.Stage)
	}
	assert.Equal(t, best.Stage, results.Final.Stage)
	assert.True(t, adapterWeights(t, whole, best.Stage) == adapterWeights(t, whole))

	resumed := tempPath(t, "run")
	for _, path := range []string{"prm/checkpoint-2", "round-2/rft/checkpoint-2", "round-3/rft/stage.json"} {
		interrupt(t, os.Kill, filepath.Join(resumed, path), flags(resumed))
	}
	succeed(t, flags(resumed))
	assert.Equal(t, results, resultsOf(t, resumed))
	assert.True(t, adapterWeights(t, whole) == adapterWeights(t, resumed))
}

func TestAWreckedRoundIsDoneAgainAtALowerLearningRate(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	succeed(t, adaptiveFlags(t, out), "--recipe rft --warmup off --online-lr 0.9 --max-steps 3 --validation-size 24 --keep last")
	wreck := resultsOf(t, out).Models[1]
	assert.Equal(t, "rft", wreck.Stage)
	assert.False(t, wreck.Kept)
	assert.Contains(t, read(t, out, "rft-retry-1/stage.json"), `"lr": "0.3"`)
	assert.Contains(t, read(t, out, "rft-retry-1/stage.json"), `"adapter": "none"`, "it starts where the wreck did")

	budgeted := tempPath(t, "run")
	succeed(t, adaptiveFlags(t, budgeted), "--recipe rft --warmup off --online-lr 0.9 --max-steps 3 --validation-size 24 --keep last --time-budget 10h")
	assert.NoDirExists(t, filepath.Join(budgeted, "rft-retry-1"), "a retry would overrun the budget")
	assert.Contains(t, read(t, budgeted, "round-2/rft/stage.json"), `"lr": "0.3"`)
}

func TestTheUntouchedModelIsTheResultIfTrainingWrecksIt(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	printed := stdoutOf(t, adaptiveFlags(t, out), "--rounds 1 --warmup off --loss dpo --dpo-lr 0.5 --validation-size 24")
	assert.Contains(t, printed, "result: the base model, because no trained model did as well")
	solve := func(model string) string {
		return stdoutOf(t, "solve --dtype f32 --limit 8 --model", model, "--data", sumProblems(t), shortCompletions)
	}
	assert.Equal(t, solve(tinyModel(t)), solve(out))
	assert.NotEmpty(t, adapterWeights(t, out))
}

func TestATimeBudgetThatIsSpentTrainsNothingAndALargerOneGoesOn(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	flags := []any{adaptiveFlags(t, out), "--recipe grpo --warmup off --max-steps 1"}
	assert.Contains(t, stdoutOf(t, flags, "--time-budget 1ms"), "leaves no time")
	assert.NoDirExists(t, filepath.Join(out, "grpo"))

	printed := stdoutOf(t, flags, "--time-budget 10h")
	assert.DirExists(t, filepath.Join(out, "grpo", "final"))
	assert.Equal(t, printed, stdoutOf(t, "--config", write(t, "config.yaml", read(t, out, "config.yaml"))))
}

func TestMaxRoundsEndsTheRounds(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	printed := stdoutOf(t, adaptiveFlags(t, out), "--recipe rft --warmup off --max-steps 1 --max-rounds 2 --online-samples 3")
	assert.Contains(t, printed, "--max-rounds is 2")
	assert.Contains(t, read(t, out, "round-2/rft/stage.json"), `"samples": "3"`)
	assert.NoDirExists(t, filepath.Join(out, "round-3"))
}

func TestSettingsThatRuleOutOnPolicyTrainingLeaveOneRound(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--samples 1 --online-algorithm reinforce", "--max-new-tokens 80 --max-length 64"} {
		out := tempPath(t, "run")
		printed := stdoutOf(t, adaptiveFlags(t, out), "--warmup off --loss dpo --max-steps 1", flags)
		assert.Contains(t, printed, "note: there are no on-policy rounds", flags)
		assert.DirExists(t, filepath.Join(out, "dpo", "final"), flags)
	}
}
