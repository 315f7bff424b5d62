package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheVerbsChainThroughFiles(t *testing.T) {
	model, problems := fixture(t)
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	succeed(t, "sample --model", model, "--data", problems, "--samples 4 --max-new-tokens 32 --out", in("solutions"))
	assert.Equal(t, read(t, in("solutions")), succeed(t, "grade --data", in("solutions")).stdout.String(), "sample has graded as grade does")
	assert.Equal(t, 63, column[int](t, in("solutions"), "index")[255], "unknown columns pass through, in order")
	succeed(t, "label --data", in("solutions"), "--out", in("labelled"))
	assert.Contains(t, succeed(t, "prm --model", model, "--data", in("labelled"), "--folds 2 --max-steps 3 --out", in("prm")).stdout.String(), `"auc"`)
	succeed(t, "score --reward-model", in("prm"), "--data", in("solutions"), "--out", in("scored"))
	steps := column[[]string](t, in("scored"), "completions")
	for i, rewards := range column[[]float64](t, in("scored"), "step_rewards") {
		require.Len(t, rewards, len(steps[i]))
	}
	succeed(t, "pairs --top 1 --data", in("scored"), "--out", in("pairs"))
	succeed(t, "logprobs --model", model, "--data", in("pairs"), "--out", in("referenced"))

	train := func(out, flags string) []float64 {
		succeed(t, "dpo --model", model, "--data", in("referenced"), "--max-steps 6 --batch-size 4 --lr 0.001 --dtype f32 --out", in(out), flags)
		return column[float64](t, in(out+"/metrics.jsonl"), "loss")
	}
	plain := train("dpo", "")
	assert.InDelta(t, math.Ln2, plain[0], 1e-6)
	assert.InDeltaSlice(t, plain, train("flat", "--loss full-step --gamma 0"), 1e-5)
	assert.InDeltaSlice(t, plain, train("stored", "--reference rows"), 5e-3, "logprobs may have run in bf16")
	assert.NotEqual(t, plain[5], train("weighted", "--loss full-step --gamma 9")[5])

	var greedy, vote struct {
		Accuracy, PassAtN struct{ Value, Low, High float64 }
	}
	require.NoError(t, json.Unmarshal(succeed(t, "eval --model", in("dpo"), "--data", problems, "--max-new-tokens 32 --out", in("answers")).stdout.Bytes(), &greedy))
	assert.InDelta(t, float64(strings.Count(read(t, in("answers")), `"correct":true`))/64, greedy.Accuracy.Value, 1e-9)
	require.NoError(t, json.Unmarshal(succeed(t, "eval --strategy vote --model", in("dpo"), "--data", problems, "--max-new-tokens 32").stdout.Bytes(), &vote))
	assert.Less(t, vote.Accuracy.Low, vote.Accuracy.Value)
}

func TestAnExportedModelWritesWhatItLearnedAndStops(t *testing.T) {
	model, _ := fixture(t)
	dir := t.TempDir()
	row := write(t, "row.jsonl", `{"question": "1+1+1?", "completion": "Step 1: 9\nThe answer is: 7", "answer": 7}`)
	succeed(t, "sft --model", model, "--data", row, "--max-steps 60 --lr 0.01 --out", filepath.Join(dir, "sft"))
	succeed(t, "export --model", filepath.Join(dir, "sft"), "--out", filepath.Join(dir, "merged"))
	sampled := succeed(t, "sample --model", filepath.Join(dir, "merged"), "--data", row, "--samples 1 --temperature 0 --max-new-tokens 40").stdout.String()
	assert.Contains(t, sampled, `"completion":"Step 1: 9\nThe answer is: 7"`)
	assert.Contains(t, sampled, `"finish_reason":"stop"`)
	assert.Regexp(t, `"eos_token_id": \[\s*0`, read(t, dir, "merged/generation_config.json"))

	stopped := succeed(t, "sample --model", filepath.Join(dir, "merged"), "--data", row, "--samples 1 --temperature 0 --max-new-tokens 40", []string{"--stop", "\nThe"})
	assert.Contains(t, stopped.stdout.String(), `"completion":"Step 1: 9",`)
}

func TestAnAdapterRefusesABaseThatChangedUnderIt(t *testing.T) {
	model, problems := fixture(t)
	base, adapter := filepath.Join(t.TempDir(), "base"), t.TempDir()
	require.NoError(t, os.CopyFS(base, os.DirFS(filepath.Join(model, "final"))))
	succeed(t, "sft --model", base, "--data", problems, "--max-steps 1 --out", adapter)
	assert.Contains(t, refuse(t, "score --data", write(t, "s.jsonl", `{"question": "1?", "completion": "1"}`), "--reward-model", adapter), "no reward head")

	weights := []byte(read(t, base, "model.safetensors"))
	weights[len(weights)-3]++
	require.NoError(t, os.WriteFile(filepath.Join(base, "model.safetensors"), weights, 0o644))
	assert.Contains(t, refuse(t, "export --model", adapter, "--out", t.TempDir()), "trained on other weights")
	succeed(t, "export --model", base, "--adapter", adapter, "--out", t.TempDir())
}

func TestInspectShowsStepsAndTrainingCountsWhatItLeavesOut(t *testing.T) {
	model, _ := fixture(t)
	pairs := write(t, "pairs.jsonl", `{"question": "1+1+1?", "chosen": "Step 1: 2\nStep 2: 3", "rejected": "4"}`,
		`{"question": "1+1+2?", "chosen": "`+strings.Repeat("9", 200)+`", "rejected": "4"}`)
	shown := succeed(t, "inspect --model", model, "--data", pairs).stdout.String()
	assert.Contains(t, shown, `"Step 2: 3<|end|>"`)
	assert.Contains(t, shown, "pairs.jsonl:2 would be left out")
	assert.Contains(t, succeed(t, "dpo --loss step --model", model, "--data", pairs, "--out", t.TempDir()).stderr.String(), "left out 1 of 2 rows longer than --max-length")
}

func TestBenchMeasuresEachKindOfWork(t *testing.T) {
	model, _ := fixture(t)
	assert.Contains(t, succeed(t, "bench --model", model, "--limit 3 --max-length 2000").stdout.String(), `"count": 3,`)
	assert.Contains(t, succeed(t, "bench sample --model", model, "--samples 3 --max-new-tokens 5 --kernels off").stdout.String(), `"count": 15,`)
	pair := write(t, "pairs.jsonl", `{"question": "1+1+1?", "chosen": "a\nb\n3", "rejected": "a\n4"}`)
	assert.Len(t, summary[struct{ Prefixes [][]int }](t, "bench label --model", model, "--data", pair).Prefixes, 2)
	assert.Contains(t, succeed(t, "bench grade --limit 3").stdout.String(), `"count": 6,`)
}

func TestDoctorFindsTheKernelsRight(t *testing.T) {
	assert.Regexp(t, `tree-attention .* right,|kernels +none`, succeed(t, "doctor").stdout.String())
}

func TestWithoutArgumentsItListsTheVerbs(t *testing.T) {
	assert.Contains(t, succeed(t).stdout.String(), "logprobs")
}

func TestTheCommandLineOutranksASectionAndASectionTheTopLevel(t *testing.T) {
	model, problems := fixture(t)
	out := t.TempDir()
	config := write(t, "c.yaml", "sft:", "  lr: 1e-3", "  seed: 4", "dpo: {beta: 9}", "model: "+model, "lr: 5", "max-steps: 1", "system: 007", "shuffle: false")
	succeed(t, "sft --seed 5 --data", problems, "--out", out, "--config", config)
	for _, line := range []string{"lr: 0.001\n", "seed: 5\n", "max-steps: 1\n", "system: \"007\"\n", "shuffle: false\n"} {
		assert.Contains(t, read(t, out, "config.yaml"), line)
	}
	assert.Contains(t, succeed(t, "sft --config", filepath.Join(out, "config.yaml")).stderr.String(), "already finished")
}

func TestBadInputNamesItsPlaceAndLeavesNothing(t *testing.T) {
	model, problems := fixture(t)
	damaged := func(file string, edit func(string) string) string {
		dir := filepath.Join(t.TempDir(), "model")
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(model, "final"))))
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(edit(read(t, dir, file))), 0o644))
		return dir
	}
	good := `{"question": "1+1?", "answer": 2}`
	for wanted, arguments := range map[string][]any{
		`p.jsonl:2:`:                         {"--data", write(t, "p.jsonl", good, `{"question": `)},
		`p.jsonl:2: .*"answer"`:              {"--data", write(t, "p.jsonl", good, `{"question": "x"}`)},
		`has 1 distinct problems`:            {"--data", write(t, "p.jsonl", good, good)},
		`sums.jsonl:\d+: .*--max-new-tokens`: {"--max-new-tokens 500"},
		`"model_type" "gpt2"`:                {"--model", damaged("config.json", func(s string) string { return strings.Replace(s, `"llama"`, `"gpt2"`, 1) })},
		`model.safetensors`:                  {"--model", damaged("model.safetensors", func(s string) string { return s[:len(s)/2] })},
		`--sft-lr, --prm-lr, --dpo-lr`:       {"--lr 0.1"},
		`nothing to reinforce`:               {"--recipe math-shepherd --max-length 9"},
		`--beta is NaN`:                      {"--beta NaN"},
		`--samples is 0; .* at least 1`:      {"--samples 0"},
		`unknown flag --gama`:                {"--gama 1"},
		`no NVIDIA GPU`:                      {"--device cuda"},
		`c.yaml:2: unknown key "betta"`:      {"--config", write(t, "c.yaml", "dpo:", "  betta: 1")},
		`c.yaml:1: .*"lora-rank" for sft`:    {"--config", write(t, "c.yaml", "sft: {lora-rank: 1}")},
		`c.yaml:1: .*many`:                   {"--config", write(t, "c.yaml", "samples: many")},
	} {
		t.Run(wanted, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "run")
			assert.Regexp(t, wanted, refuse(t, append([]any{"--model", model, "--data", problems, "--max-new-tokens 8 --out", []string{out}}, arguments...)...))
			assert.NoDirExists(t, filepath.Join(out, "sft"))
		})
	}
}
