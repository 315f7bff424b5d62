package prm_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/prm"
)

// cannedScorer gives the same rewards whatever it is shown.
type cannedScorer struct {
	testpolicy.Scorer
	rewards [][]float64
	err     error
}

func (s cannedScorer) Score(context.Context, []data.Sample) ([][]float64, error) {
	return s.rewards, s.err
}

func TestScoreHoldsAScorerToOneRewardAStep(t *testing.T) {
	samples := samplesOf(t, data.ParseSample, `{"question":"q","completions":["a"]}`, `{"question":"q","completions":["b","c"]}`)
	score := func(scorer prm.Scorer) error { return prm.Score(t.Context(), scorer, samples[:1], nil, samples[1:]) }

	require.NoError(t, score(cannedScorer{rewards: [][]float64{nil, {0.2, 0.3}}}))
	require.NoError(t, score(nil))
	assert.Nil(t, samples[0].StepRewards, "a scorer may be unable to read a sample")
	assert.Equal(t, []float64{0.2, 0.3}, samples[1].StepRewards)

	assert.ErrorContains(t, score(cannedScorer{rewards: [][]float64{{1}}}), "scored 1 of 2 samples")
	assert.ErrorContains(t, score(cannedScorer{rewards: [][]float64{{1}, {1}}}), ":2: the scorer a test's gave 1 rewards for 2 steps")
	assert.ErrorIs(t, score(cannedScorer{err: io.EOF}), io.EOF)
}
