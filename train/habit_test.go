package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/stats"
	"fullstep/internal/task"
	"fullstep/prm"
	"fullstep/solve"
)

// habitModel has its teacher's slips. It is the folder sft of "demo --task habit", after "export --dtype bf16".
// Make it again if the task changes.
const habitModel = "testdata/habit-model"

const habitCompletions = "--max-new-tokens 140"

func writeRows(t testing.TB, path string, rows []data.Row) {
	var text strings.Builder
	require.NoError(t, data.WriteRows(&text, rows))
	writeAt(t, path, text.String())
}

var habitProblems = fixture("habit.jsonl", func(t testing.TB, path string) {
	var rows []data.Row
	for _, p := range task.Habit(2, 192) {
		rows = append(rows, data.NewRow().With("question", p.Question).With("answer", p.Answer))
	}
	writeRows(t, path, rows)
})

var habitSamples = fixture("habit-samples.jsonl", func(t testing.TB, path string) {
	succeed(t, "sample --model", habitModel, "--data", habitProblems(t), habitCompletions, "--out", path)
})

// teachersSlips are the teacher's wrong solutions to other problems. Each has true labels, and is the rejected side of a pair.
var teachersSlips = fixture("slips.jsonl", func(t testing.TB, path string) {
	var rows []data.Row
	for _, p := range task.Habit(3, 300) {
		steps := strings.SplitAfter(p.Solution, "\n")
		first := task.FirstError(p.Valid, steps)
		if first < 0 {
			continue
		}
		labels := make([]bool, len(steps))
		for i := range first {
			labels[i] = true
		}
		row := data.NewRow().With("question", p.Question).With("completions", steps).With("labels", labels)
		rows = append(rows, row.With("chosen", p.Valid).With("rejected", p.Solution))
	}
	writeRows(t, path, rows)
})

// validLogProb is a model's mean log-probability of valid solutions where the teacher slips. It moves
// smoothly, where greedy accuracy moves in jumps.
func validLogProb(t *testing.T, model string) float64 {
	out := tempPath(t, "logprobs.jsonl")
	succeed(t, "logprobs --model", model, "--data", teachersSlips(t), "--out", out)
	return stats.Mean(column[float64](t, out, "ref_chosen_logps"))
}

func TestEveryAlgorithmUnlearnsTheTeachersSlips(t *testing.T) {
	t.Parallel()
	before := validLogProb(t, habitModel)
	pairs := tempPath(t, "pairs.jsonl")
	succeed(t, "pairs --data", habitSamples(t), "--out", pairs)
	onPolicy := []any{"--data", habitProblems(t), habitCompletions, "--samples 6"}
	for verb, flags := range map[string][]any{
		"rft":        onPolicy,
		"reinforce":  onPolicy,
		"online-dpo": {onPolicy, "--nll-weight 10"},
		"grpo":       onPolicy,
		"ppo":        {onPolicy, "--passes 1"},
		"prime":      {onPolicy, "--implicit-lr 1e-4 --process-weight 0.5"}, // at twice this policy's rate, its rewards are mostly noise
		"tree-rl":    {onPolicy, "--samples 2"},
		"dpo":        {"--data", pairs, "--nll-weight 10"},
	} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			succeed(t, verb, "--model", habitModel, "--lora-rank 0 --lr 4e-4 --lr-warmup 0.2 --out", out, flags)
			assert.Greater(t, validLogProb(t, out), before+0.15)
		})
	}
}

func TestAnImplicitRewardModelFindsSlipsFromOutcomesAlone(t *testing.T) {
	t.Parallel()
	labelled, rewardModel := tempPath(t, "labelled.jsonl"), tempPath(t, "prm")
	succeed(t, "label --data", habitSamples(t), "--out", labelled)
	succeed(t, "prm --kind implicit --lora-rank 0 --lr 3e-4 --model", habitModel, "--data", labelled, "--out", rewardModel)
	found := summary[prm.StepEvaluation](t, "eval --reward-model", rewardModel, "--data", teachersSlips(t))
	assert.Greater(t, found.LargestDrop.Low, 0.25, "guessing finds about 0.1")

	beam := summary[solve.Evaluation](t, "eval --strategy beam --limit 2 --model", habitModel, "--reward-model", rewardModel, "--data", habitProblems(t), habitCompletions)
	assert.Equal(t, 2, beam.Problems)
}
