package prm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/prm"
)

// labellerOf continues a prefix rightly 2 times in 4, or never once it has the step "bad". One in 4 is truncated.
func labellerOf(t *testing.T) (prm.RolloutLabeller, *testpolicy.Generator) {
	p, generator := testpolicy.New(t, func(request policy.Request, n int) string {
		switch {
		case n == 3:
			return "#### 4" + testpolicy.Truncated
		case n == 2 || strings.Contains(request.Prefix, "bad"):
			return "#### 5"
		}
		return "#### 4"
	})
	decoding := policy.DefaultDecoding()
	decoding.Samples = 4
	return prm.RolloutLabeller{Policy: p, Verifier: grade.Math, Decoding: decoding}, generator
}

func TestRolloutsLabelEachStepAndASharedPrefixIsPaidForOnce(t *testing.T) {
	samples := samplesOf(t, grade.ParseSample,
		`{"question":"q","answer":"4","completions":["a\n","bad\n","#### 5"]}`,
		`{"question":"q","answer":"4","completions":["a\n","b\n","#### 4"]}`,
		`{"question":"q","answer":"5","completions":["a\n","#### 5"]}`) // another gold answer, so it shares nothing
	labeller, generator := labellerOf(t)
	labeller.Soft = true
	rows, err := labeller.Label(t.Context(), samples)
	require.NoError(t, err)
	assert.Equal(t, [][]float64{{0.5, 0, 0}, {0.5, 0.5, 1}, {0.25, 1}}, columns[[]float64](t, rows, "labels"))
	one := prm.RolloutCost{Continuations: 4, Truncated: 1, Tokens: 4 * len("#### 4")}
	two := prm.RolloutCost{Continuations: 8, Truncated: 2, Tokens: 2 * one.Tokens}
	assert.Equal(t, []prm.RolloutCost{two, one, one}, columns[prm.RolloutCost](t, rows, "rollouts"))

	requests := slices.Concat(generator.Calls...)
	assert.Equal(t, []string{"a\n", "a\nbad\n", "a\nb\n", "a\n"}, lists.Map(requests, func(r policy.Request) string { return r.Prefix }))
	for _, request := range requests {
		assert.True(t, strings.HasSuffix(labeller.Policy.Encoder.Decode(request.IDs), request.Prefix))
		assert.Equal(t, 512, len(request.IDs)+request.Limit, "a roll-out stays within the context")
	}

	counts, err := prm.CountLabels("rollouts", rows)
	require.NoError(t, err)
	assert.Equal(t, "6 of 8 steps are good, by 16 roll-outs of 96 tokens in all, 4 of them truncated", counts.String())
}

func TestBinarySearchRollsOutOnlyWrongSolutions(t *testing.T) {
	samples := samplesOf(t, grade.ParseSample,
		`{"question":"q","answer":"4","completions":["a\n","b\n","c\n","d\n","e\n","bad\n","f\n","#### 5"]}`,
		`{"question":"q","answer":"4","completions":["x\n","#### 4"]}`)
	labeller, _ := labellerOf(t)
	labeller.BinarySearch = true
	rows, err := labeller.Label(t.Context(), samples)
	require.NoError(t, err)
	assert.Equal(t, [][]bool{{true, true, true, true, true, false, false, false}, {true, true}}, columns[[]bool](t, rows, "labels"))
	costs := columns[prm.RolloutCost](t, rows, "rollouts")
	assert.Equal(t, 3*4, costs[0].Continuations, "log₂ 8 probes")
	assert.Zero(t, costs[1])
	assert.Equal(t, [][]bool{make([]bool, 8), {true, true}}, columns[[]bool](t, prm.LabelByOutcome(samples), "labels"))
}

func TestALabellerLeavesOutLongSamplesAndRefusesBadDecoding(t *testing.T) {
	samples := samplesOf(t, grade.ParseSample,
		`{"question":"q","answer":"4","completion":"`+strings.Repeat("x", 600)+`"}`,
		`{"question":"q","answer":"4","completion":"x"}`)
	labeller, _ := labellerOf(t)
	kept, err := labeller.KeepFitting(samples)
	require.NoError(t, err)
	assert.Equal(t, samples[1:], kept)

	_, err = prm.RolloutLabeller{}.Label(t.Context(), kept)
	assert.ErrorContains(t, err, "--samples")
}
