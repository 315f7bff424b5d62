package policy_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/model"
	"fullstep/policy"
)

func TestWhatIsSavedWithAModelIsReadBack(t *testing.T) {
	files := testpolicy.Checkpoint(t).Files
	saved, err := policy.ReadCheckpoint(files, policy.Prompting{System: "Be brief.", PromptTemplate: "Q: {question}"})
	require.NoError(t, err)
	saved.Reward = &policy.RewardInfo{Kind: "generative", Steps: data.LineSteps, Prompt: "<{steps}>", RationaleTokens: 9}
	saved.RefinePrompts = policy.RefinePrompts{CritiquePrompt: "Why?", SummarySize: 2}
	saved.TrainedOn = saved.TrainedOn.With(data.Prompt{Question: "q"})
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(testpolicy.Config), 0o644))
	require.NoError(t, saved.Save(dir, ""))

	read, err := policy.Source{Model: dir}.Resolve(t.Context())
	require.NoError(t, err)
	assert.Equal(t, saved.Format, read.Format)
	assert.Equal(t, saved.Reward, read.Reward)
	assert.Equal(t, saved.RefinePrompts, read.RefinePrompts)
	assert.Equal(t, saved.TrainedOn, read.TrainedOn)
	assert.True(t, read.IsRewardModel())

	read, err = policy.ReadCheckpoint(model.Source{Dir: dir}, policy.Prompting{System: "Be thorough."})
	require.NoError(t, err)
	assert.Equal(t, data.Format{System: "Be thorough.", PromptTemplate: "Q: {question}"}, read.Format)
}

func TestALaterReleasesFilesAreRefused(t *testing.T) {
	for _, file := range []string{"fullstep.json", "trained_on.json"} {
		files := testpolicy.Checkpoint(t).Files
		require.NoError(t, os.WriteFile(filepath.Join(files.Dir, file), []byte(`{"format": 2}`), 0o644))
		_, err := policy.ReadCheckpoint(files, policy.Prompting{})
		assert.ErrorIs(t, err, checkpoints.ErrLaterFormat)
		assert.ErrorContains(t, err, file)
	}
}
