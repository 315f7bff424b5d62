package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/stats"
	"fullstep/prm"
	"fullstep/solve"
)

func TestOneSetOfSamplesGivesTheWholeCurveWhereverItWasGenerated(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	problems := sumProblems(t)
	solutions := sampledSolutions(t)
	rewardModel := processRewardModel(t)

	out := tempPath(t, "selected")
	generated := summary[solve.Evaluation](t, "eval --model", model, "--data", problems, "--reward-model", rewardModel,
		"--samples 4 --dtype f32", shortCompletions, "--out", out)
	require.Len(t, generated.Curve, 3)
	assert.Equal(t, "weighted-vote", generated.Strategy)
	assert.Equal(t, generated.Accuracy, *generated.Curve[2].WeightedVote)
	assert.Equal(t, generated.Accuracy, stats.Share(column[bool](t, out, "correct")))
	assert.Equal(t, generated.Curve[0].Vote, generated.Curve[0].PassAtN)
	assert.Equal(t, 64, generated.SeenInTraining)

	given := summary[solve.Evaluation](t, "eval --candidates", solutions, "--reward-model", rewardModel, "--strategy best-of-n")
	var passAt2 []bool
	for correct := range slices.Chunk(column[bool](t, solutions, "correct"), 4) {
		passAt2 = append(passAt2, correct[0] || correct[1])
	}
	assert.Equal(t, stats.Share(passAt2), given.Curve[1].PassAtN)
	assert.EqualValues(t, stats.Sum(column[float64](t, solutions, "completion_tokens")), *given.Tokens)
	assert.Greater(t, given.Accuracy.Value, given.Curve[0].Vote.Value, "the reward model knows something")

	voted := summary[solve.Evaluation](t, "eval --strategy vote --model", model, "--data", problems, "--samples 4", shortCompletions)
	assert.Equal(t, voted.Vote, given.Vote)
}

func TestEvalJoinsListedCandidatesToTheirProblems(t *testing.T) {
	t.Parallel()
	candidates := write(t, "c.jsonl",
		`{"problem": "Half?", "responses": ["\\boxed{3}", "\\boxed{1/2}", "\\boxed{0.5}"]}`,
		`{"problem": "other", "responses": ["1"]}`)
	problems := write(t, "p.json", `[{"Body": "half", "Question": "?", "Answer": 0.5}]`)
	e := summary[solve.Evaluation](t, "eval --candidates", candidates, "--data", problems, "--train-data", candidates)
	assert.Equal(t, 1.0, e.Accuracy.Value)
	assert.Equal(t, 0.0, e.Curve[0].Vote.Value)
	assert.Equal(t, 0.0, e.Curve[1].Vote.Value)
	assert.Equal(t, 1.0, e.Curve[1].PassAtN.Value)
	assert.Nil(t, e.Tokens)
	assert.Equal(t, 1, e.SeenInTraining)
}

func TestEvalPairsItsAnswersWithAnEarlierOnesByQuestion(t *testing.T) {
	t.Parallel()
	row := func(question string, answer int) string { // 1 is the correct answer
		return fmt.Sprintf(`{"question": %q, "answer": 1, "completion": "The answer is: %d"}`, question, answer)
	}
	before := tempPath(t, "before")
	succeed(t, "eval --out", before, "--candidates", write(t, "answers.jsonl", row("a", 1), row("b", 0), row("c", 0), row("d", 0), row("unasked", 1)))
	after := write(t, "answers.jsonl", row("d", 1), row("c", 1), row("b", 1), row("a", 0))
	e := summary[solve.Evaluation](t, "eval --against", before, "--candidates", after)
	assert.Equal(t, 0.25, e.Against.Accuracy.Value)
	assert.Equal(t, 0.5, e.Against.Gain.Value)
	// Agresti and Min's radius for 3 won and 1 lost of 4 is 1.96 √(5 − 4/6) / 6, about 1/3.
	assert.InDelta(t, 1.0/3-0.68, e.Against.Gain.Low, 1e-3)
}

func TestEvalWithoutAPolicyFindsFirstErrors(t *testing.T) {
	t.Parallel()
	rewardModel := processRewardModel(t)
	benchmark := write(t, "bench.json",
		`[{"problem": "9+9+9?", "steps": ["Step 1: 2", "Step 2: 3"], "label": 0}, {"problem": "1+1+1?", "steps": ["Step 1: 2"], "label": -1}]`)
	allRejected := summary[prm.StepEvaluation](t, "eval --threshold 1 --reward-model", rewardModel, "--data", benchmark)
	assert.Equal(t, 1.0, allRejected.Flawed.Value)
	assert.Equal(t, 0.0, allRejected.Sound.Value)
	assert.Equal(t, 0.0, *allRejected.F1)
	assert.Equal(t, 2, allRejected.Steps.Steps)
	assert.Equal(t, 1, allRejected.SeenInTraining)

	e := summary[prm.StepEvaluation](t, "eval --reward-model", rewardModel, "--data", labelledSolutions(t))
	assert.Greater(t, *e.Steps.AUC, 0.7)
	assert.GreaterOrEqual(t, *e.Tuned.F1, *e.F1)
}
