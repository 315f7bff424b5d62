package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/stats"
)

func TestAnAdapterTrainsOnAQuantizedBase(t *testing.T) {
	t.Parallel()
	config := write(t, "c.json", strings.Replace(tinyConfig, `"hidden_size": 32`, `"hidden_size": 64`, 1))
	base := tempPath(t, "base")
	succeed(t, "sft --model", config, "--data", sumProblems(t), "--out", base, "--max-steps 20")
	pairs := sumPairs(t)

	logProbs := func(quantize string) []float64 {
		out := tempPath(t, "rows")
		succeed(t, "logprobs --dtype f32 --model", base, "--data", pairs, "--out", out, "--quantize", quantize)
		return column[float64](t, out, "ref_rejected_logps")
	}
	exact := logProbs("none")
	meanRelativeError := func(quantize string) float64 {
		var errors []float64
		for i, found := range logProbs(quantize) {
			errors = append(errors, max(found/exact[i], exact[i]/found)-1)
		}
		return stats.Mean(errors)
	}
	int8Error := meanRelativeError("int8")
	nf4Error := meanRelativeError("nf4")
	assert.Positive(t, int8Error)
	assert.Less(t, 4*int8Error, nf4Error)
	assert.Less(t, nf4Error, 0.05)

	out := t.TempDir()
	flags := []any{"dpo --batch-size 11 --epochs 4 --lr 0.002 --devices 2 --model", base, "--data", pairs, "--out", out}
	succeed(t, flags, "--quantize nf4")
	losses := metric(t, out, "loss")
	assert.InDelta(t, math.Ln2, losses[0], 1e-6)
	assert.Less(t, losses[3], 0.6)
	assert.Contains(t, refuse(t, flags), `--quantize was "nf4"`)
	assert.Contains(t, refuse(t, flags, "--quantize nf4 --lora-rank 0"), "is for frozen weights")
	assert.Contains(t, refuse(t, "logprobs --quantize int8 --model", tinyModel(t), "--data", pairs), "blocks of 64")
}

const mistralConfig = `{"model_type": "mistral", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
	"num_attention_heads": 32, "num_key_value_heads": 8, "eos_token_id": 0}`

func TestWhatCannotFitIsRefusedFromItsConfigurationAlone(t *testing.T) {
	t.Parallel()
	large := copyOfTinyModel(t) // its weights stay the tiny model's, and must never be read
	config := filepath.Join(large, "config.json")
	writeAt(t, config, mistralConfig)

	// 7,241,732,096 weights: 2 bytes each frozen; trained, 6 on every device and 16 shared out.
	table := stdoutOf(t, "doctor --dtype bf16 --memory 72 --devices 8 --model", large)
	assert.Regexp(t, `sampling and scoring +13\.49 `, table)
	assert.Regexp(t, `all weights +0\.00 +53\.95 .* fits`, table)
	assert.Regexp(t, `all weights .* does not fit`, stdoutOf(t, "doctor --dtype bf16 --memory 72 --model", config))

	out := tempPath(t, "run")
	pairs := sumPairs(t)
	message := refuse(t, "dpo --dtype bf16 --memory 8 --model", large, "--data", pairs, "--out", out)
	assert.Regexp(t, `needs about 14\.\d+ GiB .* It would fit with --quantize nf4 \(`, message)
	message = refuse(t, recipeFlags(t, out), "--dtype bf16 --memory 20 --lora-rank 0 --model", large)
	assert.Contains(t, message, "It would fit with --lora-rank 16 (")
	message = refuse(t, "logprobs --dtype bf16 --memory 10 --model", large, "--data", pairs)
	assert.Contains(t, message, "--quantize int8")
	assert.NoDirExists(t, out)
}
