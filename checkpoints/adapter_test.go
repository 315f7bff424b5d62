package checkpoints

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readAdapterWith(t *testing.T, option string) (AdapterConfig, error) {
	dir := t.TempDir()
	put(t, filepath.Join(dir, adapterConfigFile), `{"peft_type":"LORA","target_modules":["q_proj"],"rank_pattern":{ },"modules_to_save":null,`+option+`}`)
	return ReadAdapterConfig(dir)
}

func TestAnAdapterConfigComesBack(t *testing.T) {
	dir := t.TempDir()
	_, err := ReadAdapterConfig(dir)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	want := AdapterConfig{Base: "owner/model", Rank: 16, Alpha: 32, RSLoRA: true, Targets: []string{"q_proj", "up_proj"}}
	require.NoError(t, WriteAdapterConfig(dir, want))
	got, err := ReadAdapterConfig(dir)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Equal(t, 8.0, got.Scale())
	got.RSLoRA = false
	assert.Equal(t, 2.0, got.Scale())
}

func TestVariantsThatAreNotComputedAreRefusedByName(t *testing.T) {
	for name, value := range map[string]string{
		"use_dora": "true", "rank_pattern": `{"q_proj":4}`, "alpha_pattern": `{"q_proj":4}`, "bias": `"all"`, "lora_bias": "true",
		"kasa_config": `{"beta":1}`, "layers_to_transform": "[0]",
		"modules_to_save": `["lm_head"]`, "peft_type": `"IA3"`, "init_lora_weights": `"pissa_niter_4"`, "r": "0", "target_modules": `"c_attn"`,
	} {
		_, err := readAdapterWith(t, `"`+name+`":`+value)
		assertBadInput(t, err, `"`+name+`"`)
	}
}

func TestTargetsGivenAsAPatternBecomeNames(t *testing.T) {
	for pattern, want := range map[string][]string{
		"all-linear":                 {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"},
		`.*\\.(q|v)_proj`:            {"q_proj", "v_proj"},
		`model.layers.11.mlp.(up).*`: {"up_proj"},
	} {
		config, err := readAdapterWith(t, `"target_modules":"`+pattern+`"`)
		require.NoError(t, err)
		assert.Equal(t, want, config.Targets)
	}
}
