package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/prm"
	"fullstep/search"
	"fullstep/solve"
)

func TestARewardModelKeepsItsOwnTokenizerKindAndSteps(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	problems := sumProblems(t)
	unsplit := write(t, "s.jsonl", `{"question": "1?", "completion": "Step 1: a\nb\nStep 2: c"}`)

	// This reward model has a smaller vocabulary than the policy, and learns that a step is a line.
	base := tempPath(t, "base")
	config := write(t, "tiny.json", strings.Replace(tinyConfig, `"vocab_size": 320`, `"vocab_size": 262`, 1))
	succeed(t, "sft --model", config, "--data", problems, "--max-steps 1 --prompt-template {question} --out", base)
	labelled := write(t, "trl.jsonl",
		`{"prompt": "1?", "completions": ["Step 1: a", "b"], "labels": [true, false]}`,
		`{"prompt": "2?", "completions": ["Step 1: a", "c"], "labels": [null, true]}`)
	lineModel := tempPath(t, "lines")
	succeed(t, "prm --max-steps 1 --model", base, "--out", lineModel, "--data", labelled)
	assert.Contains(t, stdoutOf(t, "score --reward-model", lineModel, "--data", unsplit), `"completions":["Step 1: a\n","b\n","Step 2: c"]`)
	beam := summary[solve.Evaluation](t, "eval --strategy beam --limit 3 --model", model, "--reward-model", lineModel, "--data", problems, shortCompletions)
	assert.Equal(t, 3, beam.Problems)

	outcomeModel := tempPath(t, "outcome")
	report := summary[prm.Report](t, "prm --kind outcome --max-steps 2 --model", model, "--data", sampledSolutions(t), "--out", outcomeModel)
	assert.Less(t, report.Steps[0].Steps, 40, "one label for each held-out solution")
	scored := tempPath(t, "scored")
	succeed(t, "score --reward-model", outcomeModel, "--data", unsplit, "--out", scored)
	rewards := column[[]float64](t, scored, "step_rewards")[0]
	assert.Equal(t, []float64{rewards[1], rewards[1]}, rewards)
	message := refuse(t, "solve --strategy beam --model", model, "--reward-model", outcomeModel, "--data", problems, shortCompletions)
	assert.Contains(t, message, "is an outcome model")
}

func TestATokenClassifierScoresEachStepByItsSecondClass(t *testing.T) {
	t.Parallel()
	rows := write(t, "s.jsonl", `{"prompt": "1?", "completions": ["a", "b\nc"]}`)
	scored := tempPath(t, "scored")
	succeed(t, "score --reward-model", tokenClassifier(t, 1, 3), "--data", rows, "--out", scored)
	assert.InDeltaSlice(t, []float64{0.880797, 0.880797}, column[[]float64](t, scored, "step_rewards")[0], 1e-6) // σ(3 − 1)
	assert.Contains(t, refuse(t, "score --reward-model", tokenClassifier(t, 1, 2, 3), "--data", rows), "two classes")
}

func TestAPairwiseRewardModelLearnsBothOrdersAndRanksCandidates(t *testing.T) {
	t.Parallel()
	rewardModel := pairwiseRewardModel(t)
	assert.Equal(t, []bool{true, false, true, false}, column[bool](t, pairwiseComparisons(t), "first_better")[:4])
	assert.InDelta(t, math.Ln2, metric(t, rewardModel, "loss")[0], 1e-6)
	assert.Regexp(t, `(?s)"accuracy": \{\s*"value": 1,.*"flip_rate": \{\s*"value": 0,`, read(t, rewardModel, "results.json"))

	long := strings.Repeat("x", 200) + `\nThe answer is: 3`
	candidates := write(t, "c.jsonl",
		`{"question": "7?", "candidates": ["The answer is: 5", "The answer is: 5", "", "`+long+`", "The answer is: 3", "The answer is: 6"]}`)
	for _, compare := range []string{"all", "insert"} {
		trace := tempPath(t, "trace")
		p := succeed(t, "solve --candidates", candidates, "--reward-model", rewardModel, "--compare", compare, "--trace", trace)
		assert.Contains(t, p.stdout.String(), `"completion":"The answer is: 3"`)
		assert.Contains(t, p.stderr.String(), "2 of 6 solutions were empty, truncated")
		tree := column[search.Tree](t, trace, "tree")[0]
		assert.Equal(t, "empty", tree.Nodes[2].Failure)
		assert.Equal(t, "too long for the judge", tree.Nodes[3].Failure)
		assert.LessOrEqual(t, len(tree.Comparisons), 3)
	}
}

func TestAGenerativeRewardModelScoresMathematicsWhereverAProcessRewardModelDoes(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	problems := sumProblems(t)

	// The second step is good if it is 3, whatever digits the rationale has.
	const row = `{"prompt": "%d?", "completions": ["Step 1: 2", "Step 2: %d"], "labels": [null, %t], "rationales": ["", "%s"]}`
	var rows []string
	for i := range 20 {
		wrong := 4 + (2*i+1)%5
		rows = append(rows, fmt.Sprintf(row, i, 3, true, "0 0"), fmt.Sprintf(row, i, wrong, false, "1 1"))
	}
	rewardModel := tempPath(t, "prm")
	report := summary[prm.Report](t, "prm --kind generative --verdict-prompt {question}{steps} --lora-rank 0 --lr 0.01 --max-steps 150",
		"--model", model, "--data", write(t, "labelled.jsonl", rows...), "--out", rewardModel)
	assert.Equal(t, 1.0, report.Steps[0].Accuracy)

	scored := tempPath(t, "scored")
	succeed(t, "score --reward-model", rewardModel, "--data", write(t, "s.jsonl", rows[:2]...), "--out", scored)
	rewards := column[[]float64](t, scored, "step_rewards")
	good := rewards[0][1]
	assert.Greater(t, good, 0.9)
	assert.Less(t, good, 1.0)
	bad := rewards[1][1]
	assert.Greater(t, bad, 0.0)
	assert.Less(t, bad, 0.1)

	flags := []any{"--model", model, "--reward-model", rewardModel, "--data", problems, shortCompletions}
	assert.Equal(t, 2, summary[solve.Evaluation](t, "eval --strategy beam --limit 2", flags).Problems)
	succeed(t, "grpo --max-steps 1 --batch-size 2 --rewards steps", flags, "--out", t.TempDir())
}

func TestAnImplicitRewardIsTheLogRatioAlsoAfterExport(t *testing.T) {
	t.Parallel()
	rewardModel, merged := tempPath(t, "prm"), tempPath(t, "merged")
	succeed(t, "prm --kind implicit --judge-beta 0.5 --max-steps 8 --lr 0.01 --dtype f32 --model", tinyModel(t), "--data", labelledSolutions(t), "--out", rewardModel)
	succeed(t, "export --dtype f32 --model", rewardModel, "--out", merged)
	rows := write(t, "s.jsonl", `{"question": "1+1+1?", "completion": "Step 1: 2\nStep 2: 4", "chosen": "Step 1: 2\nStep 2: 4", "rejected": "0"}`)
	logProb := func(model string) float64 {
		return summary[struct {
			Sum float64 `json:"ref_chosen_logps"`
		}](t, "logprobs --dtype f32 --model", model, "--data", rows).Sum
	}
	asPolicy := tempPath(t, "policy")
	require.NoError(t, os.CopyFS(asPolicy, os.DirFS(filepath.Join(rewardModel, "final"))))
	writeAt(t, filepath.Join(asPolicy, "fullstep.json"), read(t, tinyModel(t), "final", "fullstep.json"))
	wanted := 1 / (1 + math.Exp(-0.5*(logProb(asPolicy)-logProb(tinyModel(t)))))
	require.Greater(t, math.Abs(wanted-0.5), 0.01)
	for _, model := range []string{rewardModel, merged} {
		scored := summary[struct {
			Rewards []float64 `json:"step_rewards"`
		}](t, "score --dtype f32 --reward-model", model, "--data", rows)
		assert.InDelta(t, wanted, scored.Rewards[1], 1e-4, model)
	}

	require.NoError(t, os.RemoveAll(filepath.Join(merged, "reference-model")))
	assert.Contains(t, refuse(t, "score --reward-model", merged, "--data", rows), "copy its whole folder")
}
