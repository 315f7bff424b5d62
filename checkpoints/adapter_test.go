package checkpoints

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
		"kasa_config": `{"beta":1}`, "an_option_of_a_later_peft": "2",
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

func TestOnlyInitializationsThatLeaveTheBaseAloneAreAccepted(t *testing.T) {
	for method, accepted := range map[string]bool{"true": true, `"gaussian"`: true, `"astra"`: false, `"OLoRA"`: false, `"a later one"`: false} {
		_, err := readAdapterWith(t, `"init_lora_weights":`+method)
		assert.Equal(t, accepted, err == nil, method)
	}
}

func TestOptionsThatChangeNothingAreAccepted(t *testing.T) {
	_, err := readAdapterWith(t, `"megatron_core":"megatron.core","qalora_group_size":16,"peft_version":"0.22.0","bias":"none",
		"layers_to_transform":[0],"layers_pattern":"layers","loftq_config":{},"an_option_of_a_later_peft":false`)
	assert.NoError(t, err)
}

func TestABasesRevisionIsStoredApartFromItsName(t *testing.T) {
	dir := t.TempDir()
	for base, stored := range map[string]string{
		"owner/model@v2": `"base_model_name_or_path": "owner/model", "revision": "v2"`,
		"/models/a@b":    `"base_model_name_or_path": "/models/a@b", "r"`,
	} {
		require.NoError(t, WriteAdapterConfig(dir, AdapterConfig{Base: base, Rank: 1, Targets: []string{"q_proj"}}))
		text, err := os.ReadFile(filepath.Join(dir, adapterConfigFile))
		require.NoError(t, err)
		assert.Contains(t, strings.Join(strings.Fields(string(text)), " "), stored)
		config, err := ReadAdapterConfig(dir)
		require.NoError(t, err)
		assert.Equal(t, base, config.Base)
	}
	for options, base := range map[string]string{
		`"owner/model@v2"`:                   "owner/model@v2",
		`"/models/a","revision":"main"`:      "/models/a",
		`"owner/model","revision":"unsloth"`: "owner/model",
	} {
		config, err := readAdapterWith(t, `"base_model_name_or_path":`+options)
		require.NoError(t, err)
		assert.Equal(t, base, config.Base)
	}
}
