package solve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/solve"
)

func TestAnEvaluationByHand(t *testing.T) {
	texts := map[string][]string{ // the gold answer is always 1
		"a": {rated(9, "1"), rated(1, "1"), rated(1, "1")}, // every way is right
		"b": {rated(1, "2"), rated(1, "2"), rated(9, "1")}, // all but the vote
		"c": {rated(5, "2"), rated(6, "1"), rated(5, "2")}, // best-of-n alone
		"d": {rated(5, "2"), rated(5, "3"), rated(9, "1") + testpolicy.Truncated},
	}
	p, _ := testpolicy.New(t, func(request policy.Request, n int) string { return texts[request.Problem.Prompt.Question][n] })
	solver := &solve.Solver{Config: configOf("weighted-vote", 3), Policy: p, Scorer: byDigit, Evaluates: true}
	e, err := solver.Evaluate(solveAll(t, solver, problemOf("a", "1"), problemOf("b", "1"), problemOf("c", "1"), problemOf("d", "1")))
	require.NoError(t, err)

	const length = len("r9\n#### 1")
	assert.Equal(t, []bool{true, true, false, false}, e.Correct)
	assert.Equal(t, []int{4, 3, 1, 12 * length}, []int{e.Problems, e.Samples, e.Truncated, *e.Tokens})
	assert.Equal(t, "50.0% (15.0 to 85.0)", e.Accuracy.Percent(), "Wilson's interval for 2 of 4")
	assert.Equal(t, 0.25, e.Vote.Value)
	assert.InDelta(t, 0.25, e.GainOverVote.Value, 1e-12)
	assert.Equal(t, 0.75, e.PassAtN.Value)
	assert.Nil(t, e.AnyRight)

	require.Len(t, e.Curve, 3)
	for i, want := range [][]float64{{0.25, 0.25, 0.25, 0.25}, {0.25, 0.5, 0.5, 0.5}, {0.25, 0.75, 0.5, 0.75}} {
		point := e.Curve[i]
		assert.Equal(t, i+1, point.N)
		assert.Equal(t, 4*point.N*length, *point.Tokens)
		assert.Equal(t, want, []float64{point.Vote.Value, point.BestOfN.Value, point.WeightedVote.Value, point.PassAtN.Value}, "n = %d", point.N)
	}
}

func TestASearchIsComparedWithAVoteOfAsManyTokens(t *testing.T) {
	p, _ := refiner(t, rated(3, "1"), rated(9, "2"))
	solver := &solve.Solver{Config: configOf("self-refine", 1), Policy: p, Evaluates: true}
	solver.Config.Refining.Nodes = 2
	e, err := solver.Evaluate(solveAll(t, solver, problemOf("q", "2")))
	require.NoError(t, err)
	assert.Equal(t, 9+5+9, *e.Tokens, "a solution, a critique and a rewrite")
	assert.Equal(t, 3, e.Samples, "it takes three samples of 9 tokens to reach 23")
	assert.Equal(t, []float64{1, 1, 0, 0}, []float64{e.Accuracy.Value, e.AnyRight.Value, e.Vote.Value, e.PassAtN.Value})
}

func TestABaselineIsPairedByWordingNotByPlace(t *testing.T) {
	path := fileOf(t, `{"question":"B b","correct":false,"search":{}}`, `{"question":"a","correct":true,"search":{}}`)
	problems := []data.Problem{testpolicy.Problem("a", "1"), testpolicy.Problem("b  B", "1")}
	baseline, err := solve.ReadBaseline(t.Context(), path, problems)
	require.NoError(t, err)
	assert.Equal(t, solve.Baseline{true, false}, baseline)
	assert.InDelta(t, 0.5, baseline.Compare(solve.Evaluation{Correct: []bool{true, true}}).Gain.Value, 1e-12)

	_, err = solve.ReadBaseline(t.Context(), path, append(problems, problems[0]))
	assert.ErrorContains(t, err, "not in --against")
	assert.Equal(t, 1, solve.CountSeen(problems, nil, policy.ProblemSet{}.With(data.Prompt{Question: "A"})))
}
