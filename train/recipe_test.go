package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/prm"
	"fullstep/search"
	"fullstep/solve"
)

// adapterWeights reads the weights that the training in a folder ended with.
// Compare them with assert.True, since assert.Equal would print them.
func adapterWeights(t *testing.T, dir ...string) string {
	t.Helper()
	return read(t, filepath.Join(dir...), "final", checkpoints.AdapterWeights)
}

// The subtests share one run, and the last ones change it, so they go in order.
func TestTheFullStepDPORecipe(t *testing.T) {
	t.Parallel()
	whole := tempPath(t, "run")
	printed := stdoutOf(t, recipeFlags(t, whole))
	weights := adapterWeights(t, whole)
	results := read(t, whole, "results.json")
	problemsIn := func(t *testing.T, file string) []int {
		return column[int](t, filepath.Join(whole, file), "index")
	}

	t.Run("reports every model on problems that no stage trained on", func(t *testing.T) {
		for _, line := range []string{"\nbase ", "\nsft ", "\ndpo ", "samples: 312,", "pairs: "} {
			assert.Contains(t, printed, line)
		}
		heldOut := slices.Concat(problemsIn(t, "problems/test.jsonl"), problemsIn(t, "problems/validation.jsonl"))
		require.Len(t, heldOut, 12)
		for _, trained := range []string{"problems/sft.jsonl", "label/rows.jsonl", "pairs/rows.jsonl"} {
			for _, index := range problemsIn(t, trained) {
				require.NotContains(t, heldOut, index, trained)
			}
		}
	})

	t.Run("scores only the problems that give pairs, and counts the others", func(t *testing.T) {
		sampled := slices.Compact(problemsIn(t, "sample/rows.jsonl"))
		scored := slices.Compact(problemsIn(t, "score/rows.jsonl"))
		paired := slices.Compact(problemsIn(t, "pairs/rows.jsonl"))
		require.Less(t, len(paired), len(sampled))
		assert.Equal(t, paired, scored)
		var counts struct{ Pairs prm.PairCounts }
		require.NoError(t, json.Unmarshal([]byte(results), &counts))
		assert.Equal(t, len(sampled)-len(paired), counts.Pairs.NeverSolved+counts.Pairs.AlwaysRight)
	})

	t.Run("draws its curves and its weighted steps, also beside a run under way", func(t *testing.T) {
		assert.Regexp(t, `(?s)class="verdict">The model is .*class="interval.*<td>dpo</td>.*The reward model.*class="bar".*dpo rewards/margins`, read(t, whole, "report.html"))
		unfinished := t.TempDir()
		require.NoError(t, os.CopyFS(unfinished, os.DirFS(whole)))
		require.NoError(t, os.Remove(filepath.Join(unfinished, "results.json")))
		writeAt(t, filepath.Join(unfinished, "dpo/metrics.jsonl"), `{"step": 1, "loss": 0.7}`+"\n"+`{"step": 2, "lo`)
		page := tempPath(t, "page.html")
		succeed(t, "report", whole, unfinished, "--out", page)
		assert.Regexp(t, `dpo loss</b><br><span class="key c0">● `+whole+`</span> <span class="key c1">● `+unfinished, read(t, page))
	})

	t.Run("killed at every stage ends with the same weights", func(t *testing.T) {
		out := tempPath(t, "run")
		for _, path := range []string{
			"eval/base-validation", "sft/checkpoint-3", "sample/stage.json", "label/stage.json", "prm/checkpoint-3",
			"score/stage.json", "pairs/stage.json", "dpo/reference", "dpo/checkpoint-3", "eval/dpo-validation",
		} {
			interrupt(t, os.Kill, filepath.Join(out, path), recipeFlags(t, out))
		}
		succeed(t, recipeFlags(t, out))
		assert.True(t, weights == adapterWeights(t, out))
		assert.Equal(t, results, read(t, out, "results.json"))
		assert.Equal(t, read(t, whole, "dpo/metrics.jsonl"), read(t, out, "dpo/metrics.jsonl"))
	})

	t.Run("each flag outdates the stage that reads it", func(t *testing.T) {
		checkFlags(t, "full-step-dpo", whole, func(out string) []any { return recipeFlags(t, out) })
	})

	t.Run("its saved settings run it again, and nothing is redone", func(t *testing.T) {
		config := write(t, "config.yaml", read(t, whole, "config.yaml"))
		assert.Equal(t, printed, stdoutOf(t, "--config", config))
		assert.NoDirExists(t, filepath.Join(whole, "set-aside"))
	})

	t.Run("it will not start from a model that it would replace", func(t *testing.T) {
		assert.Contains(t, refuse(t, recipeFlags(t, whole), "--model", whole), "a folder of its own")
	})

	t.Run("a changed setting redoes only its stage, and keeps the old results", func(t *testing.T) {
		changed := succeed(t, recipeFlags(t, whole), "--dpo-lr 0.3")
		assert.Contains(t, changed.stderr.String(), "prm: already finished")
		assert.True(t, weights == adapterWeights(t, whole, "set-aside/1"))
		assert.Equal(t, results, read(t, whole, "set-aside/1/results.json"))
		assert.NoDirExists(t, filepath.Join(whole, "set-aside/1/sample"))
		assert.False(t, weights == adapterWeights(t, whole))
		assert.FileExists(t, filepath.Join(whole, "changes.jsonl"))
		assert.Contains(t, changed.stdout.String(), "note: dpo hurt", "that learning rate wrecks the model")
	})

	t.Run("a deleted stage is done again, and the top model follows it", func(t *testing.T) {
		require.NoError(t, os.RemoveAll(filepath.Join(whole, "dpo")))
		succeed(t, recipeFlags(t, whole))
		assert.True(t, weights == adapterWeights(t, whole))
		assert.DirExists(t, filepath.Join(whole, "set-aside/2/final"))
	})

	t.Run("scoring other changed problems leaves the result in place", func(t *testing.T) {
		succeed(t, recipeFlags(t, whole), "--dpo-lr 0.3")
		again := stderrOf(t, recipeFlags(t, whole), "--dpo-lr 0.1")
		require.Contains(t, again, "\nchanges: ", "both rates break problems, with other solutions")
		assert.True(t, adapterWeights(t, whole, "dpo") == adapterWeights(t, whole))
	})
}

func TestTheMathShepherdRecipeSurvivesBeingKilled(t *testing.T) {
	t.Parallel()
	flags := func(out string) []any {
		return []any{recipeFlags(t, out), "--recipe math-shepherd --label-samples 2 --ppo-samples 2 --ppo-passes 2"}
	}
	whole := tempPath(t, "run")
	printed := stdoutOf(t, flags(whole))
	for _, line := range []string{"\nppo ", "\nlabels: ", "calibration error", "weighted vote", "\n6 "} {
		assert.Contains(t, printed, line)
	}

	resumed := tempPath(t, "run")
	for _, path := range []string{"label/stage.json", "prm/checkpoint-3", "eval/verification/stage.json", "ppo/checkpoint-3"} {
		interrupt(t, os.Kill, filepath.Join(resumed, path), flags(resumed))
	}
	succeed(t, flags(resumed))
	for _, file := range []string{"final/" + checkpoints.AdapterWeights, "results.json", "ppo/metrics.jsonl"} {
		assert.True(t, read(t, whole, file) == read(t, resumed, file), file)
	}

	checkFlags(t, "math-shepherd", whole, flags)
	assert.Contains(t, stderrOf(t, flags(whole), "--beta 0.01 --ppo-beta 0.04"), "math-shepherd does not read --beta with")

	config := write(t, "c.yaml", "ppo: {rewards: steps, max-steps: 2}")
	assert.Contains(t, stderrOf(t, flags(whole), "--config", config, "--reinforce grpo"), "prm: already finished")
	assert.Len(t, lines(read(t, whole, "grpo/metrics.jsonl")), 2)
	assert.Contains(t, stdoutOf(t, flags(t.TempDir()), "--dry-run --kind outcome"), `"ppo":`)
}

func TestTheLLaMABerryRecipeRunsAndResumes(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	config := write(t, "c.yaml", "search:", "  nodes: 3", "  limit: 2")
	flags := []any{recipeFlags(t, out), "--recipe llama-berry", shortComparePrompt, shortRefinePrompts, "--config", config}
	printed := stdoutOf(t, flags)
	for _, line := range []string{"\nrefine ", "swapping the order flips", "\n2 test problems", "\nsr-mcts ", "\nvote "} {
		assert.Contains(t, printed, line)
	}
	trees := column[search.Tree](t, filepath.Join(out, "eval/search/trace.jsonl"), "tree")
	assert.Len(t, trees[0].Nodes, 3)
	assert.Equal(t, printed, stdoutOf(t, flags))
	checkFlags(t, "llama-berry", out, func(out string) []any { return []any{flags, "--out", out} })
}

func TestThePROStepRecipeSurvivesBeingKilled(t *testing.T) {
	t.Parallel()
	questions := twoHopQuestions(t)
	flags := func(out string) []any {
		return []any{"--recipe pro-step --model", retrievalModel(t), "--data", questions, "--out", out, shortTrajectories,
			"--verdict-prompt {question}{steps} --warmup on --sft-lr 1e-5 --lora-rank 4 --samples 3 --temperature 1",
			"--iterations 10 --depth 4 --sample-limit 8 --max-steps 4 --validation-size 4 --test-size 4"}
	}
	whole := tempPath(t, "run")
	printed := stdoutOf(t, flags(whole))
	for _, line := range []string{"\ndpo ", "\nlabels: ", "calibration error", "\nno retrieval ", "\none search ", "\noutcome-only pairs "} {
		assert.Contains(t, printed, line)
	}
	for _, side := range []string{"chosen", "rejected"} {
		texts := column[string](t, filepath.Join(whole, "pairs/rows.jsonl"), side)
		assert.NotContains(t, strings.Join(texts, ""), "(Title: x")
	}

	checkFlags(t, "pro-step", whole, flags)

	resumed := tempPath(t, "run")
	interrupt(t, os.Kill, filepath.Join(resumed, "trees/pieces/0-unfinished.json"), flags(resumed))
	assert.Equal(t, strings.ReplaceAll(printed, whole, resumed), stdoutOf(t, flags(resumed)))

	voted := summary[solve.Evaluation](t, "eval --no-baselines --limit 4 --samples 4 --model", whole, "--reward-model", filepath.Join(whole, "prm"),
		"--index", filepath.Join(whole, "index"), "--data", questions, shortTrajectories)
	assert.Equal(t, "weighted-vote", voted.Strategy)
	assert.Equal(t, voted.Accuracy, *voted.Curve[2].WeightedVote)
}

func TestASecondRoundSamplesTheFirstRoundsModel(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	flags := []any{recipeFlags(t, out), "--warmup off --loss dpo --sample-limit 16 --max-steps 2"}
	succeed(t, flags)
	firstRound := adapterWeights(t, out)

	p := succeed(t, flags, "--rounds 2")
	assert.Contains(t, p.stderr.String(), "dpo: already finished")
	assert.Regexp(t, `(?s)\ndpo .*\nround-2/dpo `, p.stdout.String())
	assert.Contains(t, read(t, out, "round-2/dpo/config.yaml"), "model: "+filepath.Join(out, "dpo"))
	assert.NotEqual(t, read(t, out, "sample/rows.jsonl"), read(t, out, "round-2/sample/rows.jsonl"))
	assert.True(t, adapterWeights(t, out, "round-2/dpo") == adapterWeights(t, out))
	assert.True(t, firstRound == adapterWeights(t, out, "dpo"))
}

func TestSFTThatDoesNotHelpIsNotBuiltOn(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	assert.Contains(t, stdoutOf(t, recipeFlags(t, out), "--warmup auto --sft-lr 0.5 --loss dpo"), "sft (not kept)")
	assert.Contains(t, read(t, out, "dpo/stage.json"), `"adapter": "none"`)
	assert.NoDirExists(t, filepath.Join(out, "prm"))
}

func TestADryRunForecastsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	type forecast struct {
		Problems int
		Pairs    int
		Hours    float64
		Disk     float64 `json:"disk_gb"`
	}
	out := tempPath(t, "run")
	f := summary[forecast](t, recipeFlags(t, out), "--dry-run")
	assert.Equal(t, 52, f.Problems)
	assert.Positive(t, f.Pairs)
	assert.Positive(t, f.Hours)
	assert.Positive(t, f.Disk)
	assert.NoDirExists(t, out)
}

func TestProblemsThatGiveNoPairsStopTheRunBeforeTheRewardModel(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "run")
	message := refuse(t, recipeFlags(t, out), "--warmup off --no-stand-in --max-new-tokens 2")
	assert.Contains(t, message, "gives no pairs")
	assert.Contains(t, message, "--max-new-tokens")
	assert.FileExists(t, filepath.Join(out, "sample/rows.jsonl"))
	assert.NoDirExists(t, filepath.Join(out, "prm"))
}

func TestTheTinyDemoStartsFromNothing(t *testing.T) {
	t.Parallel()
	out := tempPath(t, "demo")
	printed := stdoutOf(t, "demo --tiny --out", out,
		"--problems 40 --validation-size 4 --test-size 4 --max-steps 2 --batch-size 4 --samples 2 --stand-in --max-new-tokens 8")
	assert.Contains(t, printed, "test (4)")
	assert.FileExists(t, filepath.Join(out, "final/model.safetensors"))
}
