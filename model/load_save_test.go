package model_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

func readConfig(t *testing.T, fields string) (model.Config, error) {
	path := filepath.Join(t.TempDir(), model.ConfigFile)
	require.NoError(t, os.WriteFile(path, []byte(`{"model_type": "llama", "vocab_size": 9, "hidden_size": 128, "intermediate_size": 8,
		"num_hidden_layers": 1, "num_attention_heads": 2, `+fields+`}`), 0o644))
	return model.ReadConfig(path)
}

func TestLlama3RoPEScalingComesFromTheConfiguration(t *testing.T) {
	const scaling = `"rope_type": "llama3", "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192`
	for _, fields := range []string{`"rope_scaling": {}, "rope_parameters": {"rope_theta": 500000, ` + scaling + `}`,
		`"rope_theta": 500000, "rope_scaling": {` + scaling + `}`, `"rope_parameters": {"rope_theta": 500000, ` + scaling + `}`} {
		config, err := readConfig(t, fields)
		require.NoError(t, err)
		assert.InEpsilon(t, 9.418e-8, config.Frequencies()[31], 1e-4)
		assert.Equal(t, 1.0, config.Frequencies()[0])
	}
}

func TestAnUnsupportedConfigurationIsRefusedByField(t *testing.T) {
	for _, fields := range []string{`"model_type": "gpt2"`, `"rope_scaling": {"rope_type": "proportional"}`, `"rope_scaling": {"type": "dynamic"}`,
		`"rope_scaling": {"rope_type": "longrope"}`, `"rope_scaling": {"full_attention": {"rope_theta": 9}}`,
		`"num_local_experts": 4, "model_type": "granitemoehybrid"`, `"layer_types": ["mamba"], "model_type": "granitemoehybrid", "num_local_experts": 0`,
		`"final_logit_softcapping": 30, "model_type": "gemma3_text", "num_key_value_heads": 1`,
		`"hidden_act": "gelu"`, `"layer_types": ["linear_attention"], "model_type": "qwen3"`,
		`"partial_rotary_factor": 0.5`, `"rope_scaling": {"partial_rotary_factor": 0.5, "type": "default"}`, `"is_causal": false`,
		`"attn_logit_softcapping": 50`, `"no_rope_layers": [1]`, `"residual_multiplier": 0.2`, `"use_something_new": true`,
		`"num_key_value_heads": 3`, `"quantization_config": {}`, `"vocab_size": 0`, `"hidden_size": "wide"`} {
		_, err := readConfig(t, fields)
		require.Error(t, err, fields)
		assert.True(t, input.IsBad(err), fields)
		assert.ErrorContains(t, err, model.ConfigFile)
		assert.ErrorContains(t, err, strings.Split(strings.TrimPrefix(fields, `"rope_scaling": {`), `"`)[1])
	}
}

func TestWeightsThatDoNotFitTheConfigurationAreRefused(t *testing.T) {
	for edit, message := range map[[2]string]string{
		{`"num_hidden_layers": 2`, `"num_hidden_layers": 1`}:   "has no place",
		{`"num_hidden_layers": 2`, `"num_hidden_layers": 3`}:   "lacks the tensor",
		{`"intermediate_size": 24`, `"intermediate_size": 20`}: "has shape",
	} {
		source := testmodel.Source(t, "mistral")
		path := filepath.Join(source.Dir, model.ConfigFile)
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), edit[0], edit[1], 1)), 0o644))
		_, err = model.Load(testmodel.Device(t, device.F32), source, nil)
		assert.ErrorContains(t, err, message)
	}
}

func TestExportReportsAnUpdateThatBF16RoundsAway(t *testing.T) {
	source := testmodel.Source(t, "llama")
	trained := testmodel.Load(t, device.F32, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 2})
	testmodel.Perturb(trained, 1e-4)
	source.Adapter = t.TempDir()
	require.NoError(t, trained.Save(source.Adapter))
	lost, err := model.Export(trained.Device(), source, t.TempDir(), checkpoints.BF16)
	require.NoError(t, err)
	assert.Greater(t, lost, 1.0)
}

func TestSettingsThatChangeNothingAreAccepted(t *testing.T) {
	for _, fields := range []string{
		`"_name_or_path": "a/b", "attention_dropout": 0.1, "pad_token_id": 2, "pretraining_tp": 1, "torch_dtype": "bfloat16", "use_cache": true`,
		`"is_llama_config": true, "rope_interleaved": false, "transformers.js_config": {"kv_cache_dtype": {}}, "transformers_version": "4.42.3"`,
		`"use_mrope": false, "attn_logit_softcapping": null, "no_rope_layers": [ ], "partial_rotary_factor": 1.0, "is_causal": true`,
		`"trained_by": "someone"`,
	} {
		_, err := readConfig(t, fields)
		assert.NoError(t, err, fields)
	}
}

func TestAnAbsentContextLengthIsTheFamilysDefault(t *testing.T) {
	for family, positions := range map[string]int{"llama": 2048, "mistral": 131072, "qwen2": 32768, "qwen3": 32768} {
		config, err := readConfig(t, `"model_type": "`+family+`"`)
		require.NoError(t, err)
		assert.Equal(t, positions, config.MaxPositions, family)
	}
}

func TestMistralSlidesOnlyInTheLayersThatSaySo(t *testing.T) {
	config, err := readConfig(t, `"model_type": "mistral", "num_hidden_layers": 2, "sliding_window": 5, "layer_types": ["full_attention", "sliding_attention"]`)
	require.NoError(t, err)
	assert.Equal(t, []int{0, 5}, []int{config.Window(0), config.Window(1)})
}

// editTensors writes a safetensors file again, with the entries that edit returns.
func editTensors(t *testing.T, path string, edit func([]checkpoints.Entry) []checkpoints.Entry) {
	reader, err := checkpoints.Open(path)
	require.NoError(t, err)
	var entries []checkpoints.Entry
	for _, name := range reader.Names() {
		shape, _ := reader.Shape(name)
		load := func() (checkpoints.Tensor, error) { return reader.Read(name) }
		entries = append(entries, checkpoints.Entry{Name: name, DType: checkpoints.F32, Shape: shape, Load: load})
	}
	require.NoError(t, checkpoints.Write(path, edit(entries)))
	require.NoError(t, reader.Close())
}

func TestAnOutputMatrixThatDiffersUntiesTheEmbeddings(t *testing.T) {
	source := testmodel.Source(t, "mistral")
	wanted := evaluate(t, testmodel.Load(t, device.F32, source, nil), forkedRows()[0])[0].LogProbs
	path := filepath.Join(source.Dir, model.ConfigFile)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append([]byte(`{"tie_word_embeddings": true,`), text[1:]...), 0o644))
	assert.Equal(t, wanted, evaluate(t, testmodel.Load(t, device.F32, source, nil), forkedRows()[0])[0].LogProbs)

	saved := t.TempDir()
	require.NoError(t, testmodel.Load(t, device.F32, source, &model.Tuning{}).Save(saved))
	config, err := model.ReadConfig(filepath.Join(saved, model.ConfigFile))
	require.NoError(t, err)
	assert.False(t, config.TiedEmbeddings)

	editTensors(t, filepath.Join(source.Dir, "model.safetensors"), func(entries []checkpoints.Entry) []checkpoints.Entry {
		entries[0].Load = entries[1].Load // lm_head becomes a copy of embed_tokens
		return entries
	})
	assert.True(t, testmodel.Load(t, device.F32, source, nil).Config.TiedEmbeddings)
}

func TestAnAdapterOfSomeLayersGivesTheResultsOfItsMerge(t *testing.T) {
	source := testmodel.Source(t, "llama")
	trained := testmodel.Load(t, device.F32, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 3})
	testmodel.Perturb(trained, 0.1)
	source.Adapter = t.TempDir()
	require.NoError(t, trained.Save(source.Adapter))
	editTensors(t, filepath.Join(source.Adapter, checkpoints.AdapterWeights), func(entries []checkpoints.Entry) []checkpoints.Entry {
		return slices.DeleteFunc(entries, func(e checkpoints.Entry) bool { return strings.Contains(e.Name, ".layers.0.") })
	})
	const config = `{"peft_type": "LORA", "r": 2, "lora_alpha": 3, "target_modules": "all-linear", "layers_to_transform": [1]}`
	require.NoError(t, os.WriteFile(filepath.Join(source.Adapter, "adapter_config.json"), []byte(config), 0o644))

	merged := testmodel.Load(t, device.F32, source, &model.Tuning{})
	adapted := testmodel.Load(t, device.F32, source, nil)
	assert.InDeltaSlice(t, evaluate(t, merged, forkedRows()[0])[0].LogProbs, evaluate(t, adapted, forkedRows()[0])[0].LogProbs, 1e-4)
}

func TestAnIndexKeepsAHeadApartFromTheLanguageModel(t *testing.T) {
	for _, head := range []model.Head{model.ValueHead, model.PlainHead} {
		m := testmodel.Load(t, device.F32, testmodel.Source(t, "llama"), &model.Tuning{Head: head})
		dirs := []string{t.TempDir()}
		require.NoError(t, m.Save(dirs[0]))
		if head == model.PlainHead { // an export leaves a value head out
			dirs = append(dirs, t.TempDir())
			_, err := model.Export(m.Device(), model.Source{Dir: dirs[0]}, dirs[1], checkpoints.F32)
			require.NoError(t, err)
		}
		for _, dir := range dirs {
			var index struct {
				WeightMap map[string]string `json:"weight_map"`
			}
			require.NoError(t, disk.ReadJSON(filepath.Join(dir, "model.safetensors.index.json"), &index))
			assert.Equal(t, []string{"model.safetensors"}, slices.Compact(slices.Collect(maps.Values(index.WeightMap))))
			assert.Contains(t, index.WeightMap, "model.norm.weight")
		}
	}
}

func TestABF16CheckpointTakesHalfTheMemoryInF32AndChangesNoBit(t *testing.T) {
	d := testmodel.Device(t, device.F32)
	if len(d.Kernels()) == 0 {
		t.Skip("there are no kernels for this processor")
	}
	narrowDir, wideDir := t.TempDir(), t.TempDir()
	_, err := model.Export(d, testmodel.Source(t, "qwen2"), narrowDir, checkpoints.BF16)
	require.NoError(t, err)
	_, err = model.Export(d, model.Source{Dir: narrowDir}, wideDir, checkpoints.F32)
	require.NoError(t, err)
	narrow := testmodel.Load(t, device.F32, model.Source{Dir: narrowDir}, &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	wide := testmodel.Load(t, device.F32, model.Source{Dir: wideDir}, &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	testmodel.Perturb(narrow, 0.1)
	testmodel.Perturb(wide, 0.1)

	assert.Equal(t, wide.MatrixBytes(), 2*narrow.MatrixBytes())
	assert.Equal(t, wide.Config.Needs(d, model.Work{}).Weights, 2*narrow.Config.Needs(d, model.Work{}).Weights)
	assert.Equal(t, backpropagate(t, wide, forkedRows(), 0), backpropagate(t, narrow, forkedRows(), 0))
	assert.Equal(t, testmodel.TakeGradient(wide), testmodel.TakeGradient(narrow))
	settings := model.Generation{Sampling: kernels.Sampling{Temperature: 1}, MaxNewTokens: 20}
	request := model.Request{Prompt: []int32{1, 2, 3}, Samples: 8}
	assert.Equal(t, generate(t, wide, settings, request), generate(t, narrow, settings, request))
}
