package model_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/testmodel"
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
	for _, fields := range []string{`"rope_theta": 500000, "rope_scaling": {` + scaling + `}`, `"rope_parameters": {"rope_theta": 500000, ` + scaling + `}`} {
		config, err := readConfig(t, fields)
		require.NoError(t, err)
		assert.InEpsilon(t, 9.418e-8, config.Frequencies()[31], 1e-4)
		assert.Equal(t, 1.0, config.Frequencies()[0])
	}
}

func TestAnUnsupportedConfigurationIsRefusedByField(t *testing.T) {
	for _, fields := range []string{`"model_type": "gpt2"`, `"rope_scaling": {"rope_type": "yarn"}`, `"hidden_act": "gelu"`,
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

func TestASavedAdapterAndItsMergeGiveTheTrainedModelsResults(t *testing.T) {
	for _, family := range []string{"llama", "qwen3"} { // with tied embeddings, and without
		source := testmodel.Source(t, family)
		trained := testmodel.Load(t, device.F32, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 3})
		testmodel.Perturb(trained, 0.1)
		source.Adapter = t.TempDir()
		require.NoError(t, trained.Save(source.Adapter))
		merged := model.Source{Dir: t.TempDir()}
		lost, err := model.Export(trained.Device(), source, merged.Dir, checkpoints.F32)
		require.NoError(t, err)
		assert.Zero(t, lost)

		wanted := evaluate(t, trained, forkedRows()[0])[0].LogProbs
		for _, m := range []*model.Model{testmodel.Load(t, device.F32, source, nil), testmodel.Load(t, device.F32, merged, nil),
			testmodel.Load(t, device.F32, source, &model.Tuning{})} {
			assert.InDeltaSlice(t, wanted, evaluate(t, m, forkedRows()[0])[0].LogProbs, 1e-4)
		}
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
