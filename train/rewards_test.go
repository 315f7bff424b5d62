package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/stats"
)

// endsHigh rewards a solution by its last digit, and says nothing of whether it is right.
const endsHigh = `high=awk '{print match($0, /[0-9]","completions"/) ? substr($0, RSTART, 1) / 10 : 0}'`

func rewardFlags(rewards ...string) (flags []string) {
	for _, reward := range rewards {
		flags = append(flags, "--reward", reward)
	}
	return flags
}

// unansweredSums have no "answer".
func unansweredSums(t testing.TB) string {
	var rows []string
	for i := range 32 {
		rows = append(rows, fmt.Sprintf(`{"question": "%d+%d+%d?"}`, i/16, i/4%4, i%4))
	}
	return write(t, "unanswered.jsonl", rows...)
}

func TestGRPORaisesRealRewardsWithoutAnswersAndShowsItsSamples(t *testing.T) {
	t.Parallel()
	out, problems := t.TempDir(), unansweredSums(t)
	log := stderrOf(t, "grpo --model", tinyModel(t), "--data", problems, "--eval-data", problems, shortCompletions, "--out", out,
		"--batch-size 4 --max-steps 16 --eval-steps 16 --lr 0.004 --beta 0 --temperature 1 --reward-weights 1,0.5", rewardFlags(endsHigh, "format:^Step"))

	high, format, total := metric(t, out, "rewards/high/mean"), metric(t, out, "rewards/format/mean"), metric(t, out, "reward")
	assert.InDelta(t, high[0]+0.5*format[0], total[0], 1e-9)
	assert.Greater(t, stats.Mean(high[12:]), stats.Mean(high[:4])+0.05, "%v", high)
	assert.Positive(t, metric(t, out, "entropy")[0])
	assert.NotContains(t, read(t, out, "metrics.jsonl"), "accuracy")
	assert.Regexp(t, `step 16, held out: reward \d\.\d+, \d+ tokens, \d+% truncated`, log)

	completions := filepath.Join(out, "completions.jsonl")
	assert.InDelta(t, total[0], stats.Mean(column[float64](t, completions, "reward")[:4*8]), 1e-9)
	page := tempPath(t, "report.html")
	succeed(t, "report", out, "--out", page)
	assert.Contains(t, read(t, page), "rewards/high/mean")
	assert.Contains(t, read(t, page), "<summary>Step 16: ")
}

func TestAFailedRewardSavesTheLastStepAndAMendedOneGoesOn(t *testing.T) {
	t.Parallel()
	out, calls := t.TempDir(), tempPath(t, "calls")
	script := write(t, "reward.sh", "echo >>"+calls, "test $(wc -l <"+calls+") -lt 3 || exit 7", "sed 's/.*/0.5/'")
	flags := []any{"grpo --model", tinyModel(t), "--data", unansweredSums(t), "--max-new-tokens 4 --batch-size 2 --max-steps 4 --beta 0 --out", out, rewardFlags("sh " + script)}

	log := refuse(t, flags)
	assert.Regexp(t, `--reward reward failed \(exit status 7\).*unanswered.jsonl:\d+`, log)
	assert.Contains(t, log, "saved step 2 of 4")
	assert.Contains(t, log, "step 1: no sample that is trained on was better")
	assert.Contains(t, log, "step 1: 100% of the samples reached --max-new-tokens")

	writeAt(t, script, "sed 's/.*/0.25/'")
	assert.Contains(t, stderrOf(t, flags), "has changed since it failed")
	assert.Equal(t, []float64{0.5, 0.5, 0.25, 0.25}, metric(t, out, "reward"))

	writeAt(t, script, "sed 's/.*/1/'")
	assert.Contains(t, refuse(t, flags), "a program of --grader or --reward was")
}

func TestSamplesCarryRealRewardsAndPairsRankByThem(t *testing.T) {
	t.Parallel()
	samples, pairs := tempPath(t, "samples"), tempPath(t, "pairs")
	log := stderrOf(t, "sample --limit 8 --temperature 1 --model", tinyModel(t), "--data", unansweredSums(t), shortCompletions, rewardFlags(endsHigh), "--out", samples)
	assert.Contains(t, log, fmt.Sprintf("the mean reward is %.3f", stats.Mean(column[float64](t, samples, "reward"))))

	succeed(t, "pairs --data", samples, "--out", pairs)
	rejected := column[float64](t, pairs, "rejected_reward")
	for i, chosen := range column[float64](t, pairs, "chosen_reward") {
		assert.Greater(t, chosen, rejected[i])
	}
}

func TestSolutionsVoteForTheirRewardsKeys(t *testing.T) {
	t.Parallel()
	candidates := write(t, "votes.jsonl", `{"question": "q", "candidates": ["7", "7", "cat 1", "cat 2", "cat 3", "8"]}`)
	byAnimal := rewardFlags(`awk '{print /"completion":"cat/ ? "{\"key\": \"cat\"}" : "{\"key\": " NR "}"}'`)
	assert.Contains(t, stdoutOf(t, "solve --candidates", candidates, byAnimal), `"final_answer":"cat"`)
	assert.Contains(t, stdoutOf(t, "solve --candidates", candidates), `"final_answer":"7"`)
}

func TestARecipeWithoutVerdictsValidatesByTheMeanReward(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	flags := []any{"--model", tinyModel(t), "--data", unansweredSums(t), shortCompletions, "--validation-size 4 --test-size 4 --max-steps 2 --batch-size 4 --rounds 1",
		rewardFlags(endsHigh), "--out", out}
	assert.Contains(t, refuse(t, "run", flags), "no --reward says which solutions are right")

	printed := stdoutOf(t, "run --recipe grpo --loss-type dr_grpo", flags)
	validated := stats.Mean(column[float64](t, filepath.Join(out, "eval/grpo-validation/rows.jsonl"), "reward"))
	assert.Regexp(t, fmt.Sprintf(`grpo +reward %.3f`, validated), printed)
	assert.Contains(t, read(t, out, "grpo/config.yaml"), "loss-type: dr_grpo")
}

func TestASecondGraderAndLoRADropoutAreNamed(t *testing.T) {
	t.Parallel()
	rows := write(t, "rows.jsonl", `{"answer": "1", "completion": "1"}`)
	assert.Contains(t, stderrOf(t, "grade --data", rows, graderFlag("echo 0"), graderFlag("echo 1")), "only the last is used")
	assert.Contains(t, refuse(t, "grpo --lora-dropout 0.05 --model", tinyModel(t), "--data", sumProblems(t), "--out", t.TempDir()), "without dropout")
}

func TestTheExamplesInPythonGiveTheirRewards(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("there is no python3")
	}
	rewardsOf := func(command string, rows ...string) []float64 {
		out := tempPath(t, "graded")
		succeed(t, "grade --data", write(t, "rows.jsonl", rows...), rewardFlags("python3 -B "+command), "--out", out)
		return column[float64](t, out, "reward")
	}

	function := write(t, "mine.py", "async def longer(prompts, completions, answer, **_):", "    print('a stray line')",
		"    return [len(c[0]['content']) - len(p[0]['content']) + a[1] for p, c, a in zip(prompts, completions, answer)]")
	chat := `{"prompt": [{"role": "user", "content": "é"}], "completion": "abc", "answer": [0, 0.5]}`
	assert.Equal(t, []float64{2.5}, rewardsOf("../examples/trl/adapter.py "+function+" longer", chat))

	task := func(code string) string {
		row, err := json.Marshal(map[string]any{"completion": code, "tests": []string{"assert f(1) == 2", "assert f(2) == 4"}})
		require.NoError(t, err)
		return string(row)
	}
	assert.Equal(t, []float64{1, 0.5, 0, 0}, rewardsOf("../examples/unit_tests/run_tests.py",
		task("Here:\n```python\ndef f(x):\n    return 2 * x\n```"), task("def f(x): return x + 1"), task("no code"), task("raise SystemExit(0)")))
}
