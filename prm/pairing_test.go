package prm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/prm"
)

func scoredSamples(t *testing.T) []data.Sample {
	return samplesOf(t, prm.ParseScored,
		`{"question":"mixed","completions":["a\n","b\n","1"],"correct":true,"step_rewards":[0.5,0.5,0.5]}`,
		`{"question":"easy","completions":["x"],"correct":true,"step_rewards":[1]}`,
		`{"question":"mixed","completions":["a\n","b\n","2"],"correct":true,"step_rewards":[0.9,0.9,0.9]}`,
		`{"question":"mixed","completions":["a\n","c\n","3"],"correct":false,"step_rewards":[0.9,0.4,0.2]}`,
		`{"question":"mixed","completions":["a\n","c\n","4"],"correct":true,"finish_reason":"length","step_rewards":[0.9,0.1,0.1]}`,
		`{"question":"hard","completions":["y"],"correct":false,"step_rewards":[0]}`)
}

func TestPreferenceRowsPairTheBestRightWithTheWorstWrong(t *testing.T) {
	rows, counts := prm.Pairing{Top: 1, Select: "extremes"}.PreferenceRows(scoredSamples(t))
	assert.Equal(t, prm.PairCounts{Pairs: 1, Problems: 1, NeverSolved: 1, AlwaysRight: 1}, counts)
	require.Len(t, rows, 1)
	pair, err := data.ParsePair(rows[0])
	require.NoError(t, err)
	assert.Equal(t, []string{"a\n", "b\n", "2"}, pair.Chosen.Steps)
	assert.Equal(t, []string{"a\n", "c\n", "4"}, pair.Rejected.Steps)
	assert.False(t, pair.Rejected.Finished, "a truncated sample is wrong, and stays truncated")
	assert.Equal(t, []float64{0.9, 0.1, 0.1}, pair.RejectedRewards)
	assert.False(t, rows[0].Has("correct"))

	rows, _ = prm.Pairing{Top: 1, Select: "hard"}.PreferenceRows(scoredSamples(t))
	assert.Equal(t, []string{"a\nc\n3"}, columns[string](t, rows, "rejected"))
}

func TestStepDPOCutsPairsAtTheirFirstDifferenceAndCountsRepeatsOnce(t *testing.T) {
	pairing := prm.Pairing{Top: 4}
	pairable, counts := pairing.Pairable(scoredSamples(t))
	assert.Equal(t, slices.Repeat([]string{"mixed"}, 4), columns[string](t, pairable, "question"))
	assert.Equal(t, 2*2, counts.Pairs)

	rows, counts := pairing.StepDPORows(scoredSamples(t))
	assert.Equal(t, 1, counts.Pairs)
	for name, want := range map[string]string{"prefix": "a\n", "chosen": "b\n", "rejected": "c\n"} {
		assert.Equal(t, []string{want}, columns[string](t, rows, name))
	}
}

func TestAReferenceSolutionGivesAPreferenceButNoComparison(t *testing.T) {
	samples := samplesOf(t, prm.ParseRated,
		`{"question":"q","completion":"wrong","correct":false}`,
		`{"question":"q","completion":"reference","correct":true,"stand_in":true}`)
	_, counts := prm.Pairing{Top: 1}.PreferenceRows(samples)
	assert.Equal(t, prm.PairCounts{Pairs: 1, Problems: 1, Fallbacks: 1}, counts)
	assert.NoError(t, counts.Require("rows"))

	_, counts, err := prm.Pairing{Top: 1}.ComparisonRows(samples)
	require.NoError(t, err)
	assert.Equal(t, prm.PairCounts{NeverSolved: 1}, counts)
	assert.ErrorIs(t, counts.Require("rows"), prm.ErrNoPairs)
}

func TestComparisonRowsShowEachPairInBothOrders(t *testing.T) {
	samples := samplesOf(t, prm.ParseRated,
		`{"question":"q","answer":"1","completion":"#### 2"}`,
		`{"question":"q","answer":"1","completion":"#### 1"}`,
		`{"question":"q","answer":"1","completion":"#### 3"}`,
		`{"question":"unknown","answer":"","completion":"#### 1"}`,
		`{"question":"labelled","completions":["a","b"],"labels":[false,false]}`,
		`{"question":"labelled","completions":["c","d"],"labels":[true,false]}`)
	rows, counts, err := prm.Pairing{Top: 1}.ComparisonRows(samples)
	require.NoError(t, err)
	assert.Equal(t, prm.PairCounts{Pairs: 2, Problems: 2}, counts)
	assert.Equal(t, []string{"#### 1", "#### 2", "c\nd", "a\nb"}, columns[string](t, rows, "first"))
	assert.Equal(t, []string{"#### 2", "#### 1", "a\nb", "c\nd"}, columns[string](t, rows, "second"))
	assert.Equal(t, []bool{true, false, true, false}, columns[bool](t, rows, "first_better"))
}
