package policy_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/internal/testpolicy"
	"fullstep/model"
	"fullstep/policy"
)

func writeIn(t *testing.T, dir, name, text string) {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

func readIn(t *testing.T, dir, name string) string {
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(text)
}

func useEmptyOfflineCache(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
}

// cacheAsMain copies a folder into the hub's cache as Python's client would. Its commit is the digit 40 times.
func cacheAsMain(t *testing.T, name, digit, dir string) (snapshot string) {
	repository := filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--owner--"+name)
	commit := strings.Repeat(digit, 40)
	snapshot = filepath.Join(repository, "snapshots", commit)
	require.NoError(t, os.CopyFS(snapshot, os.DirFS(dir)))
	writeIn(t, filepath.Join(repository, "refs"), "main", commit)
	return snapshot
}

// baseWith has a tokenizer, and a text in place of weights.
func baseWith(t *testing.T, weights string) string {
	dir := testpolicy.Checkpoint(t).Files.Dir
	writeIn(t, dir, "model.safetensors", weights)
	return dir
}

func adapterOf(t *testing.T, base string) string {
	dir := t.TempDir()
	require.NoError(t, checkpoints.WriteAdapterConfig(dir, checkpoints.AdapterConfig{Base: base, Rank: 1, Targets: []string{"q_proj"}}))
	writeIn(t, dir, checkpoints.AdapterWeights, "adapter")
	return dir
}

func download(t *testing.T, name string) *policy.Checkpoint {
	checkpoint, err := policy.Source{Model: name}.Resolve(t.Context())
	require.NoError(t, err)
	require.NoError(t, checkpoint.Download(t.Context()))
	return checkpoint
}

// hashOf is the fingerprint of small files with these contents.
func hashOf(contents ...string) string {
	return fmt.Sprintf("files %.8x", sha256.Sum256([]byte(strings.Join(contents, ""))))
}

func TestAnAdapterOnTheHubIsAModel(t *testing.T) {
	useEmptyOfflineCache(t)
	base := cacheAsMain(t, "base", "1", baseWith(t, "weights"))
	adapter := cacheAsMain(t, "adapter", "2", adapterOf(t, "owner/base"))
	files := download(t, "owner/adapter").Files
	assert.Equal(t, []string{base, adapter}, []string{files.Dir, files.Adapter})
}

func TestATrainedAdapterKeepsItsBasesCommit(t *testing.T) {
	useEmptyOfflineCache(t)
	d := testmodel.Device(t, device.F32)
	random := testpolicy.Checkpoint(t).Files
	require.NoError(t, testmodel.Load(t, device.F32, random, &model.Tuning{}).Save(random.Dir))
	first := cacheAsMain(t, "base", "1", random.Dir)
	start := download(t, "owner/base@main")
	weights, err := model.Load(d, start.Files, &model.Tuning{LoRARank: 1})
	require.NoError(t, err)
	defer weights.Close()
	adapter := t.TempDir()
	require.NoError(t, weights.Save(adapter))
	require.NoError(t, start.Save(adapter, ""))
	assert.Contains(t, readIn(t, adapter, "adapter_config.json"), `"revision": "`+filepath.Base(first))
	assert.Contains(t, readIn(t, adapter, "README.md"), `base_model: "owner/base"`)

	useEmptyOfflineCache(t) // as on another machine
	first = cacheAsMain(t, "base", "1", random.Dir)
	cacheAsMain(t, "base", "2", baseWith(t, "later"))
	writeIn(t, first, "consolidated.safetensors", "unused")
	assert.Equal(t, first, download(t, adapter).Files.Dir)
}

func TestAnAdapterThatNamesNoCommitFindsItsBaseByTheWeights(t *testing.T) {
	for _, recorded := range []string{hashOf("weights"), hashOf("unused", "weights")} {
		useEmptyOfflineCache(t)
		first := cacheAsMain(t, "base", "1", baseWith(t, "weights"))
		writeIn(t, first, "consolidated.safetensors", "unused")
		cacheAsMain(t, "base", "2", baseWith(t, "later"))
		adapter := adapterOf(t, "owner/base")
		writeIn(t, adapter, "fullstep.json", `{"base_weights": "`+recorded+`"}`)
		assert.Equal(t, first, download(t, adapter).Files.Dir)
	}
}

func TestOtherUsersOfTheCacheLeaveAFingerprintAsItIs(t *testing.T) {
	fingerprint := func(name string) string {
		f, err := (&policy.Model{Checkpoint: download(t, name), Device: testmodel.Device(t, device.F32)}).Fingerprint(t.Context())
		require.NoError(t, err)
		return f["model"]
	}
	useEmptyOfflineCache(t)
	dir := baseWith(t, "weights")
	writeIn(t, dir, "consolidated.safetensors", "unused")
	var contents []string
	for _, name := range []string{"chat_template.jinja", "config.json", "consolidated.safetensors", "model.safetensors", "tokenizer.json", "tokenizer_config.json"} {
		contents = append(contents, readIn(t, dir, name))
	}
	stored := hashOf(contents...)
	snapshot := cacheAsMain(t, "base", "1", dir)
	assert.Equal(t, stored, fingerprint(dir))
	assert.Equal(t, stored, fingerprint("owner/base"))

	writeIn(t, snapshot, "other.safetensors", "unused")
	cacheAsMain(t, "base", "2", baseWith(t, "later"))
	assert.Equal(t, stored, fingerprint("owner/base"))

	writeIn(t, snapshot, model.RewardHeadFile, "loaded")
	assert.NotEqual(t, stored, fingerprint("owner/base"))
}

func TestAnAdapterWithOnlyATokenizerStopsWhereItsBaseDoes(t *testing.T) {
	base := baseWith(t, "weights")
	adapter := adapterOf(t, base)
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		writeIn(t, adapter, name, readIn(t, base, name))
	}
	writeIn(t, base, "generation_config.json", `{"eos_token_id": [2]}`)
	assert.Equal(t, []int32{0, 2}, download(t, adapter).Encoder.StopIDs())
	writeIn(t, adapter, "generation_config.json", `{"eos_token_id": [3]}`)
	assert.Equal(t, []int32{0, 3}, download(t, adapter).Encoder.StopIDs())
}

func TestASavedModelDecodesElsewhereAsItDoesHere(t *testing.T) {
	base := baseWith(t, "weights")
	writeIn(t, base, "generation_config.json", `{"eos_token_id": [2], "repetition_penalty": 1.1, "top_p": 0.8}`)
	checkpoint := download(t, base)
	checkpoint.Format.Thinking = "off"
	adapter := adapterOf(t, base)
	require.NoError(t, checkpoint.Save(adapter, ""))
	assert.JSONEq(t, `{"eos_token_id": [0, 2], "top_p": 0.8}`, readIn(t, adapter, "generation_config.json"))
	assert.Regexp(t, `(?s)enable_thinking=False.*stop_ids = \[0, 2\].*eos_token_id=stop_ids, repetition_penalty=1.0`, readIn(t, adapter, "README.md"))
}
