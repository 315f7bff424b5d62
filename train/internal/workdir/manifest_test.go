package workdir_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

func manifestOf(seed string) workdir.Manifest {
	return workdir.NewManifest("sample", nil, policy.Fingerprint{"seed": seed})
}

// claim claims a folder and releases it at once.
func claim(dir string, wanted workdir.Manifest) (workdir.Manifest, error) {
	found, release, err := workdir.Claim(context.Background(), dir, wanted)
	if err == nil {
		release()
	}
	return found, err
}

func folderWith(t *testing.T, name, text string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	return dir
}

func TestAManifestFixesAllButTheFreeFlags(t *testing.T) {
	flags := struct {
		TopP  float64
		Out   string `free:""`
		Unset *int
		Model string
	}{TopP: 0.5, Out: "here", Model: "its name"}
	manifest := workdir.NewManifest("sample", &flags, policy.Fingerprint{"model": "its hash"})
	assert.Equal(t, map[string]string{"verb": "sample", "top-p": "0.5", "model": "its hash"}, manifest.Fixed)
}

func TestAFolderIsLockedAndKeepsItsFirstSettings(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	first := manifestOf("1")
	first.MicroBatchTokens = 256
	_, release, err := workdir.Claim(context.Background(), dir, first)
	require.NoError(t, err)
	_, err = claim(dir, first)
	assert.Error(t, err, "it is in use")
	release()

	_, err = claim(dir, workdir.NewManifest("label", nil, policy.Fingerprint{"seed": "2"}))
	var changed *workdir.ChangedError
	require.ErrorAs(t, err, &changed)
	assert.Equal(t, `--seed was "1" and is now "2"; the verb was "sample" and is now "label"`, changed.Summary())

	later := manifestOf("1")
	later.Fixed["a-later-releases-flag"] = "on"
	found, err := claim(dir, later)
	require.NoError(t, err)
	assert.Equal(t, first, found)
}

func TestAnEmptyKeepMeantLast(t *testing.T) {
	dir := folderWith(t, "stage.json", `{"format": 1, "fixed": {"verb": "sft", "keep": ""}}`)
	require.NoError(t, os.Mkdir(checkpoints.StepDir(dir, 1), 0o777))
	_, err := claim(dir, workdir.NewManifest("sft", nil, policy.Fingerprint{"keep": "last"}))
	assert.NoError(t, err)
	_, err = claim(dir, workdir.NewManifest("sft", nil, policy.Fingerprint{"keep": "best"}))
	assert.ErrorContains(t, err, `--keep was "last" and is now "best"`)
}

func TestOtherProgramsAndLaterReleasesFoldersAreRefused(t *testing.T) {
	_, err := claim(folderWith(t, "stage.json", `{"format": 2}`), manifestOf("1"))
	assert.ErrorIs(t, err, checkpoints.ErrLaterFormat)

	dir := folderWith(t, "config.yaml", "")
	_, err = claim(dir, manifestOf("1"))
	assert.ErrorContains(t, err, "results that this verb did not make")
	assert.NoFileExists(t, filepath.Join(dir, "stage.json"))
}

func TestAFolderTakesNewSettingsUntilItHasFinishedWork(t *testing.T) {
	dir := t.TempDir()
	for _, seed := range []string{"1", "2"} {
		found, err := claim(dir, manifestOf(seed))
		require.NoError(t, err)
		assert.Equal(t, seed, found.Fixed["seed"])
	}
	require.NoError(t, os.Mkdir(checkpoints.StepDir(dir, 1), 0o777))
	_, err := claim(dir, manifestOf("3"))
	assert.ErrorContains(t, err, `--seed was "2" and is now "3"`)
}

func TestAFlagThatAFolderLacksCountsOnlyAwayFromItsDefault(t *testing.T) {
	dir := folderWith(t, "stage.json", `{"format": 1, "fixed": {"verb": "sample"}}`)
	require.NoError(t, os.Mkdir(checkpoints.StepDir(dir, 1), 0o777))
	for value, changed := range map[float64]bool{0: false, 0.5: false, 0.25: true} {
		flags := struct {
			Later float64 `default:"0.5"`
		}{value}
		_, err := claim(dir, workdir.NewManifest("sample", &flags))
		assert.Equal(t, changed, err != nil, value)
	}
}
