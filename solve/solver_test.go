package solve_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/solve"
)

// watchedScorer keeps all that it is shown.
type watchedScorer struct {
	testpolicy.Scorer
	shown []data.Sample
}

func (s *watchedScorer) Score(ctx context.Context, samples []data.Sample) ([][]float64, error) {
	s.shown = append(s.shown, samples...)
	return s.Scorer.Score(ctx, samples)
}

func TestNoStrategyShowsAModelTheGoldAnswer(t *testing.T) {
	const gold = "86420"
	problem := problemOf("q", gold)
	problem.Worked = "The answer is: " + gold
	for _, strategy := range solve.Strategies() {
		t.Run(strategy.Name, func(t *testing.T) {
			p, generator := writing(t, "r3 #### 1", "r7 #### 2")
			scorer := &watchedScorer{Scorer: byDigit}
			config := configOf(strategy.Name, 2)
			config.Refining.Nodes = 3
			config.Refining.Summarize = strategy.Name == "borda" || strategy.Name == "sr-mcts"
			row := solveAll(t, &solve.Solver{Config: config, Policy: p, Scorer: scorer, Evaluates: true}, problem)[0]
			assert.Equal(t, gold, column[string](t, row, "answer"))

			require.NotEmpty(t, generator.Calls)
			for _, request := range slices.Concat(generator.Calls...) {
				assert.False(t, request.Problem.Row.Has("answer"))
				assert.NotContains(t, fmt.Sprint(request.Problem, request.Prefix, p.Encoder.Decode(request.IDs)), gold)
			}
			require.NotEmpty(t, scorer.shown)
			for _, sample := range scorer.shown {
				assert.False(t, sample.Row.Has("answer"))
				assert.Empty(t, sample.Answer)
				assert.Nil(t, sample.Verdict)
			}
		})
	}
}

func TestBatchesGiveTheRowsOfTheWhole(t *testing.T) {
	p, _ := testpolicy.New(t, func(request policy.Request, n int) string {
		return fmt.Sprintf("r%d #### %d", (request.Seed+uint64(n))%10, request.Seed>>n%7)
	})
	for _, strategy := range solve.Strategies() {
		solver := &solve.Solver{Config: configOf(strategy.Name, 4), Policy: p, Scorer: byDigit, Evaluates: true}
		solver.Config.Refining.Nodes = 3
		whole := solveAll(t, solver, problemOf("a", "1"), problemOf("b", "2"), problemOf("c", "3"))
		last, err := solver.Solve(t.Context(), solve.Batch{From: 1, To: 3})
		require.NoError(t, err)
		assert.Equal(t, whole[1:], last, strategy.Name)
	}
}

func TestAVerifierOfTheUsersJudgesAVoteAmongWholeTexts(t *testing.T) {
	verifier := grade.Func("reversed", func(s data.Sample) data.Verdict { return data.BinaryVerdict(s.Response.Text() == "olleh") })
	row := solveAll(t, &solve.Solver{Config: configOf("vote", 1), Verifier: verifier}, problemOf("q", "hello", "oleh", "olleh", "olleh"))[0]
	assert.Equal(t, "olleh", column[string](t, row, "final_answer"))
	assert.True(t, column[bool](t, row, "correct"))
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	p, generator := writing(t, "#### 1")
	for _, c := range []struct {
		strategy, want string
		change         func(*solve.Solver)
	}{
		{"best", "--strategy", func(*solve.Solver) {}},
		{"vote", "--strategy", func(s *solve.Solver) { s.Config = solve.Config{} }},
		{"vote", "--aggregate", func(s *solve.Solver) { s.Config.Aggregate = "" }},
		{"vote", "--samples", func(s *solve.Solver) { s.Config.Decoding = policy.Decoding{} }},
		{"greedy", "--max-new-tokens", func(s *solve.Solver) { s.Config.Decoding = policy.Decoding{} }},
		{"vote", "--temperature 0", func(s *solve.Solver) { s.Config.Decoding.Temperature = 0 }},
		{"vote", "--vote-confidence", func(s *solve.Solver) { s.Config.VoteConfidence = math.NaN() }},
		{"best-of-n", "--vote-confidence", func(s *solve.Solver) { s.Config.VoteConfidence = 0.9 }},
		{"vote", "--summarize", func(s *solve.Solver) { s.Config.Refining.Summarize = true }},
		{"vote", "--token-budget", func(s *solve.Solver) { s.Config.Refining.TokenBudget = 9 }},
		{"vote", "--trace", func(s *solve.Solver) { s.Traces = true }},
		{"greedy", "--candidates", func(s *solve.Solver) { s.Policy = nil }},
		{"best-of-n", "--reward-model", func(s *solve.Solver) { s.Scorer = nil }},
		{"best-of-n", "only compares", func(s *solve.Solver) { s.Comparer = higherDigit }},
		{"borda", "--reward-model", func(s *solve.Solver) { s.Scorer = nil }},
		{"sr-mcts", "--reward-model", func(s *solve.Solver) { s.Scorer = nil }},
		{"beam", "--beam-width", func(s *solve.Solver) { s.Config.Beam = solve.Beam{} }},
		{"beam", "--beam-width", func(s *solve.Solver) { s.Config.Beam.BeamWidth = 5 }},
		{"self-refine", "--nodes", func(s *solve.Solver) { s.Config.Refining.Nodes = 0 }},
		{"sr-mcts", "--compare", func(s *solve.Solver) { s.Config.Refining = solve.Refining{} }},
	} {
		solver := &solve.Solver{Config: configOf(c.strategy, 4), Policy: p, Scorer: byDigit}
		c.change(solver)
		err := solver.Prepare([]solve.Problem{problemOf("q", "1", "#### 1")})
		assert.ErrorContains(t, err, c.want)
		assert.True(t, input.IsBad(err), c.want)
	}
	assert.Empty(t, generator.Calls)
}

func TestSolvingNeedsPreparedProblems(t *testing.T) {
	solver := &solve.Solver{Config: configOf("vote", 1)}
	_, err := solver.Solve(t.Context(), solve.Batch{})
	assert.ErrorContains(t, err, "call Prepare")

	require.NoError(t, solver.Prepare([]solve.Problem{problemOf("q", "1", "#### 1")}))
	for _, batch := range []solve.Batch{{From: -1}, {From: 2}, {To: 2}} {
		_, err = solver.Solve(t.Context(), batch)
		assert.ErrorContains(t, err, "call Prepare")
	}
	assert.ErrorContains(t, solver.Prepare([]solve.Problem{problemOf("q", "1")}), "no candidates")
}

func TestASolverThatFailedToPrepareDoesNotSolve(t *testing.T) {
	p, _ := writing(t, "#### 1")
	solver := &solve.Solver{Config: configOf("vote", 0), Policy: p}
	require.Error(t, solver.Prepare([]solve.Problem{problemOf("q", "1")}))
	_, err := solver.Solve(t.Context(), solve.Batch{})
	assert.ErrorContains(t, err, "call Prepare")
}
