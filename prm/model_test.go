package prm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/prm"
)

// savedWithHead saves a tiny model with random weights as a reward model of a kind.
func savedWithHead(t *testing.T, machine *policy.Machine, kind string) string {
	d, err := machine.Open(t.Context())
	require.NoError(t, err)
	checkpoint := testpolicy.Checkpoint(t)
	checkpoint.Reward = &policy.RewardInfo{Kind: kind, Steps: data.LineSteps}
	weights, err := model.Load(d, checkpoint.Files, &model.Tuning{Head: "likelihood"})
	require.NoError(t, err)
	defer weights.Close()
	require.NoError(t, weights.StartRewardHead(0.1, 0))
	dir := t.TempDir()
	require.NoError(t, weights.Save(dir))
	require.NoError(t, checkpoint.Save(dir, ""))
	return dir
}

func TestASavedRewardModelScoresEachStepByWhatCameBefore(t *testing.T) {
	machine := policy.DefaultMachine()
	machine.Device = "cpu"
	machine.DType = "f32"
	machine.Kernels = "off"
	defer machine.Close()
	samples := samplesOf(t, data.ParseSample,
		`{"question":"q","completions":["a\n","b"]}`,
		`{"question":"q","completions":["a\n","longer"]}`,
		`{"question":"q","completions":["`+strings.Repeat("x", 600)+`"]}`)
	score := func(kind string) [][]float64 {
		m, err := prm.OpenScorer(t.Context(), machine, prm.Source{RewardModel: savedWithHead(t, machine, kind)}, 0)
		require.NoError(t, err)
		defer m.Close()
		assert.Equal(t, data.LineSteps, m.StepRule())
		assert.Equal(t, kind == "step", m.ScoresSteps())
		rewards, err := m.Score(t.Context(), samples)
		require.NoError(t, err)
		return rewards
	}

	steps := score("step")
	require.Len(t, steps[0], 2)
	assert.InDelta(t, steps[0][0], steps[1][0], 1e-6, "the first steps are the same")
	assert.Greater(t, steps[0][1], steps[1][1], "an untrained head follows the log-probability, which falls with length")
	assert.Nil(t, steps[2], "it is longer than the context")
	assert.InDeltaSlice(t, []float64{steps[0][1], steps[0][1]}, score("outcome")[0], 1e-6)
}

func TestNoRewardModelIsANilOne(t *testing.T) {
	m, err := prm.Open(t.Context(), nil, prm.Source{}, 0)
	require.NoError(t, err)
	defer m.Close()
	assert.True(t, m.Scorer() == nil, "the interface itself must be nil")
	assert.True(t, m.Comparer() == nil, "the interface itself must be nil")
	assert.Equal(t, policy.Fingerprint{"reward-model": "none"}, m.Fingerprint())
}

func TestARewardModelThatHasLostItsHeadIsRefused(t *testing.T) {
	machine := policy.DefaultMachine()
	machine.Device = "cpu"
	machine.Kernels = "off"
	defer machine.Close()
	dir := savedWithHead(t, machine, "step")
	require.NoError(t, os.Remove(filepath.Join(dir, model.RewardHeadFile)))
	_, err := prm.Open(t.Context(), machine, prm.Source{RewardModel: dir}, 0)
	assert.ErrorContains(t, err, "lacks "+model.RewardHeadFile)
}
