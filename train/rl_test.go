package main

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/checkpoints"
	"fullstep/internal/stats"
)

func TestRLFromAnswersRaisesAccuracy(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"ppo", "grpo", "online-dpo"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			succeed(t, verb, "--model", tinyModel(t), "--data", sumProblems(t), shortCompletions, "--limit 8 --batch-size 8 --max-steps 24 --lr 0.002 --out", out)
			accuracy := metric(t, out, "accuracy")
			assert.Greater(t, stats.Mean(accuracy[20:]), stats.Mean(accuracy[:4])+0.1, "%v", accuracy)
			succeed(t, "export --model", out, "--out", t.TempDir())
		})
	}
}

func TestRejectionFineTuningLearnsItsRightSamples(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	succeed(t, "rft --model", tinyModel(t), "--data", sumProblems(t), shortCompletions, "--limit 8 --batch-size 8 --max-steps 24 --lr 0.002 --out", out)
	loss := metric(t, out, "loss")
	assert.Less(t, stats.Mean(loss[20:]), stats.Mean(loss[:4]), "%v", loss)
	const samplesPerStep = 8 * 8
	assert.LessOrEqual(t, metric(t, out, "kept_samples")[0], samplesPerStep*metric(t, out, "accuracy")[0])
}

func TestOnlineDPOStartsLevelWithItsReference(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--loss dpo", "--loss full-step --reward-model " + tokenClassifier(t, 1, 3)} {
		out := t.TempDir()
		succeed(t, "online-dpo --model", tinyModel(t), "--data", sumProblems(t), shortCompletions, "--max-steps 1 --nll-weight 0 --out", out, flags)
		assert.Positive(t, metric(t, out, "pairs")[0], flags)
		assert.InDelta(t, math.Ln2, metric(t, out, "loss")[0], 1e-4, flags)
	}
}

func TestAStepWithNothingToLearnLeavesTheWeightsAlone(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	succeed(t, "rft --model", tinyModel(t), "--data", sumProblems(t), "--max-new-tokens 2 --max-steps 2 --out", out) // every sample is truncated
	assert.Equal(t, []float64{0, 0}, metric(t, out, "accuracy"))
	assert.NotContains(t, read(t, out, "metrics.jsonl"), "grad_norm")
}

func TestEachFormOfRewardPaysWhatItSays(t *testing.T) {
	t.Parallel()
	rewardModel := tokenClassifier(t, 1, 3)
	const score = 0.880797 // σ(3 − 1), for every step

	// firstStep trains for one step, and returns a function that gives that step's metrics.
	firstStep := func(verb, flags string) func(string) float64 {
		out := t.TempDir()
		succeed(t, verb, "--model", tinyModel(t), "--data", sumProblems(t), "--reward-model", rewardModel, shortCompletions,
			"--max-steps 1 --passes 1 --out", out, flags)
		return func(name string) float64 { return metric(t, out, name)[0] }
	}
	perStep := firstStep("grpo", "--rewards steps --temperature 0.3")
	assert.InDelta(t, score*perStep("completions/mean_steps"), perStep("reward"), 1e-5)

	lowest := firstStep("ppo", "--answer-weight 2 --temperature 0.3")
	assert.InDelta(t, score-1+2*lowest("accuracy"), lowest("objective/scores"), 1e-5)

	outcome := firstStep("grpo", "--rewards outcome --temperature 0.3 --beta 0")
	assert.InDelta(t, score, outcome("reward"), 1e-5)

	truncated := firstStep("grpo", "--rewards steps --max-new-tokens 9")
	assert.Equal(t, 1.0, truncated("completions/clipped_ratio"))
	assert.Equal(t, 0.0, truncated("reward"), "a truncated solution earns nothing")
}

func TestKilledPRIMEResumesWithItsRewardModel(t *testing.T) {
	t.Parallel()
	flags := []any{"prime --max-steps 8 --save-steps 2 --batch-size 8 --lr 0.002 --model", tinyModel(t), "--data", sumProblems(t), shortCompletions}
	whole, resumed := tempPath(t, "whole"), tempPath(t, "resumed")
	succeed(t, flags, "--out", whole)
	interrupt(t, os.Kill, checkpoints.StepDir(resumed, 2), flags, "--out", resumed)
	succeed(t, flags, "--out", resumed)
	assert.True(t, adapterWeights(t, whole) == adapterWeights(t, resumed))
	assert.Contains(t, read(t, whole, "metrics.jsonl"), "implicit/loss")
}

func TestDistillationBringsTheStudentNearerItsTeacher(t *testing.T) {
	t.Parallel()
	distill := func(teacher, flags string) []float64 {
		out := t.TempDir()
		succeed(t, "distill --model", tinyModel(t), "--teacher-model", teacher, "--data", unansweredSums(t), shortCompletions, "--out", out, flags)
		return metric(t, out, "kl")
	}
	assert.InDelta(t, 0, distill(tinyModel(t), "--max-steps 1 --batch-size 2")[0], 1e-3, "a model has nothing to learn from itself")

	divergence := distill(refinerModel(t), "--max-steps 16 --batch-size 16 --samples 2 --lr 0.002")
	assert.Less(t, stats.Mean(divergence[12:]), 0.8*stats.Mean(divergence[:4]), "%v", divergence)

	assert.Contains(t, refuse(t, "distill --model", tinyModel(t), "--teacher-model", processRewardModel(t), "--data", sumProblems(t), shortCompletions,
		"--out", t.TempDir()), "is a reward model")
}
