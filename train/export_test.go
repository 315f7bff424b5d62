package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnExportedModelWritesWhatItLearnedAndStops(t *testing.T) {
	t.Parallel()
	row := write(t, "row.jsonl", `{"question": "1+1+1?", "completion": "Step 1: 9\nThe answer is: 7", "answer": 7}`)
	adapter := tempPath(t, "sft")
	succeed(t, "sft --model", tinyModel(t), "--data", row, "--max-steps 60 --lr 0.01 --out", adapter)
	merged := tempPath(t, "merged")
	succeed(t, "export --model", adapter, "--out", merged)
	assert.Contains(t, read(t, merged, "config.json"), "bfloat16", "so large an update survives rounding")
	assert.Regexp(t, `"eos_token_id": \[\s*0`, read(t, merged, "generation_config.json"))

	greedy := []any{"sample --model", merged, "--data", row, "--samples 1 --temperature 0 --max-new-tokens 40"}
	sampled := stdoutOf(t, greedy)
	assert.Contains(t, sampled, `"completion":"Step 1: 9\nThe answer is: 7"`)
	assert.Contains(t, sampled, `"finish_reason":"stop"`)
	assert.Contains(t, stdoutOf(t, greedy, []string{"--stop", "\nThe"}), `"completion":"Step 1: 9",`)
}

func TestAnExportsPrecisionKeepsASmallUpdate(t *testing.T) {
	t.Parallel()
	adapter := tempPath(t, "sft")
	succeed(t, "sft --model", tinyModel(t), "--data", sumProblems(t), "--max-steps 1 --lr 1e-6 --out", adapter)
	assert.Regexp(t, `rounding to bf16 changes .*\n.* in f32\n`, stderrOf(t, "export --model", adapter, "--out", tempPath(t, "chosen")))
	assert.Regexp(t, `warning: bf16 may lose .*\n.* in bf16\n`, stderrOf(t, "export --precision bf16 --model", adapter, "--out", tempPath(t, "forced")))
	assert.Contains(t, refuse(t, "export --precision q8_0 --model", adapter, "--out", tempPath(t, "none")), "one of bf16, f32")

	other := copyOfTinyModel(t)
	writeAt(t, filepath.Join(other, "config.json"), strings.Replace(tinyConfig, "llama", "granite", 1))
	assert.Contains(t, refuse(t, "export --format gguf --model", other, "--out", tempPath(t, "none")), "convert_hf_to_gguf.py")
}

func TestAModelTrainedOnlyOnConversationsIsExportedWithNoPromptBuiltIn(t *testing.T) {
	t.Parallel()
	base := copyOfTinyModel(t)
	require.NoError(t, os.Remove(filepath.Join(base, "trained_on.json")))
	for row, builtIn := range map[string]bool{
		`{"messages": [{"role": "user", "content": "1?"}, {"role": "assistant", "content": "1"}]}`: false,
		`{"question": "1?", "completion": "1"}`:                                                    true,
	} {
		trained, merged := tempPath(t, "sft"), tempPath(t, "merged")
		succeed(t, "sft --prompt-template {question}=! --model", base, "--data", write(t, "row.jsonl", row), "--out", trained)
		succeed(t, "export --precision f32 --model", trained, "--out", merged)
		assert.Equal(t, builtIn, strings.Contains(read(t, merged, "chat_template.jinja"), `"=!"`), row)
	}
}

func TestAnAdapterRefusesABaseThatChangedUnderIt(t *testing.T) {
	t.Parallel()
	base := copyOfTinyModel(t)
	adapter := t.TempDir()
	succeed(t, "sft --model", base, "--data", sumProblems(t), "--max-steps 1 --out", adapter)
	solutions := write(t, "s.jsonl", `{"question": "1?", "completion": "1"}`)
	assert.Contains(t, refuse(t, "score --data", solutions, "--reward-model", adapter), "no reward head")

	weights := []byte(read(t, base, "model.safetensors"))
	weights[len(weights)-3]++
	writeAt(t, filepath.Join(base, "model.safetensors"), string(weights))
	assert.Contains(t, refuse(t, "export --model", adapter, "--out", t.TempDir()), "trained on other weights")
	succeed(t, "export --model", base, "--adapter", adapter, "--out", t.TempDir())
}

func TestAModelCardHasTheSettingsAndAnExportedRewardModelScoresAlike(t *testing.T) {
	t.Parallel()
	adapter := processRewardModel(t)
	merged := tempPath(t, "merged")
	succeed(t, "export --dtype f32 --model", adapter, "--out", merged)
	assert.Contains(t, read(t, adapter, "final/README.md"), "library_name: peft")
	assert.Regexp(t, `(?s)library_name: transformers.*def step_rewards.*\n    lr: 0.003\n`, read(t, merged, "README.md"))

	rewards := func(rewardModel string) []float64 {
		out := tempPath(t, "scored")
		succeed(t, "score --dtype f32 --limit 4 --reward-model", rewardModel, "--data", sampledSolutions(t), "--out", out)
		return slices.Concat(column[[]float64](t, out, "step_rewards")...)
	}
	assert.InDeltaSlice(t, rewards(adapter), rewards(merged), 1e-5)
}
