package solve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/testpolicy"
	"fullstep/solve"
)

func TestEachWayOfSelectingFindsItsOwnAnswer(t *testing.T) {
	// 1 has most votes, 2 the largest sum of scores (1.2 against 0.3 and 0.9), and 3 the best single score.
	texts := []string{rated(1, "1"), rated(5, "2"), rated(1, "1"), rated(9, "3"), rated(7, "2"), rated(1, "1")}
	for strategy, want := range map[string]string{
		"greedy":        texts[0],
		"vote":          texts[0],
		"best-of-n":     texts[3],
		"weighted-vote": texts[4],
		"borda":         texts[3],
		solve.Auto:      texts[4],
	} {
		t.Run(strategy, func(t *testing.T) {
			p, _ := writing(t, texts...)
			row := solveAll(t, &solve.Solver{Config: configOf(strategy, 6), Policy: p, Scorer: byDigit}, problemOf("q", "2"))[0]
			assert.Equal(t, want, column[string](t, row, "completion"))
			assert.Equal(t, want == texts[4], column[bool](t, row, "correct"))
			assert.Equal(t, []float64{byDigit(want), 1}, column[[]float64](t, row, "step_rewards"))
			assert.Equal(t, "q", column[string](t, row, "question"))
		})
	}
}

func TestTheAggregateDecidesWhichSolutionIsBest(t *testing.T) {
	problem := problemOf("q", "",
		"r6\nr6\nr6 \\boxed{1}", // the best minimum
		"r9\nr9\nr5 \\boxed{2}", // the best mean and product
		"r1\nr1\nr9 \\boxed{3}") // the best last step
	for aggregate, want := range map[string]string{"min": "1", "mean": "2", "product": "2", "last": "3"} {
		config := configOf("best-of-n", 1)
		config.Aggregate = aggregate
		row := solveAll(t, &solve.Solver{Config: config, Scorer: byDigit}, problem)[0]
		assert.Equal(t, want, column[string](t, row, "final_answer"), aggregate)
		assert.False(t, row.Has("correct"), "there is no gold answer")
	}
}

func TestAVoteJoinsEqualValuesAndTruncatedSamplesAbstain(t *testing.T) {
	truncated := "#### 7" + testpolicy.Truncated
	p, _ := writing(t, truncated, truncated, truncated, "#### 7", "#### 0.5", "#### 1/2")
	row := solveAll(t, &solve.Solver{Config: configOf("vote", 6), Policy: p}, problemOf("q", "0.5"))[0]
	assert.True(t, column[bool](t, row, "correct"))
	assert.Equal(t, 3, column[solve.Cost](t, row, "search").Truncated)
}

func TestAConfidentVoteStopsEarly(t *testing.T) {
	// After n equal votes, the leader is the commonest answer with probability 1 − 2^−(n+1). Of 16, nine cannot be caught.
	for confidence, samples := range map[float64]int{0: 16, 0.9: 3, 0.99: 6, 1: 9} {
		p, _ := writing(t, "#### 4")
		config := configOf("vote", 16)
		config.VoteConfidence = confidence
		solver := &solve.Solver{Config: config, Policy: p}
		require.NoError(t, solver.Prepare([]solve.Problem{problemOf("q", "4")}))
		counted := 0
		rows, err := solver.Solve(t.Context(), solve.Batch{OnSolutions: func(count int) { counted += count }})
		require.NoError(t, err)
		assert.Equal(t, samples*len("#### 4"), *column[solve.Cost](t, rows[0], "search").Tokens, "confidence %v", confidence)
		assert.Equal(t, 16, counted, "a progress bar reaches its end")
	}
}
