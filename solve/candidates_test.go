package solve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/solve"
)

func TestCandidatesAreGatheredByProblemWithTheirOwnRewards(t *testing.T) {
	in := data.Input{Data: fileOf(t,
		`{"question":"a","answer":"2","completion":"#### 1","step_rewards":[0.2]}`,
		`{"question":"b","answer":"4","candidates":["#### 3","#### 4"],"step_rewards":[[0.9],[0.1]]}`,
		`{"question":"a","answer":"2","completion":"#### 9","step_rewards":[1],"stand_in":true}`,
		`{"question":"a","answer":"2","completion":"#### 2","step_rewards":[0.7]}`)}
	problems, _, err := solve.ReadCandidates(t.Context(), in, nil)
	require.NoError(t, err)
	require.Len(t, problems, 2)
	require.Len(t, problems[0].Candidates, 2, "the reference solution is left out")
	assert.Empty(t, problems[0].Candidates[0].Answer)

	solver := &solve.Solver{Config: solve.DefaultConfig()}
	rows := solveAll(t, solver, problems...)
	assert.Equal(t, "weighted-vote", solver.Config.Strategy)
	assert.Equal(t, "2", column[string](t, rows[0], "final_answer"))
	assert.Equal(t, "3", column[string](t, rows[1], "final_answer"))
	assert.Nil(t, column[solve.Cost](t, rows[0], "search").Tokens, "the file does not say")
	assert.Nil(t, problems[0].Candidates[1].Verdict, "the caller's candidates are left alone")

	problems, _, err = solve.ReadCandidates(t.Context(), in, byDigit)
	require.NoError(t, err)
	assert.Nil(t, problems[0].Candidates[0].StepRewards, "a scorer outranks the file")
}

func TestCandidatesThatContradictEachOtherAreRefusedByLine(t *testing.T) {
	for second, want := range map[string]string{
		`{"question":"a","answer":"3","completion":"x"}`:        `:2: the answer is "3"`,
		`{"question":"a","answer":"2","completions":["x","y"]}`: ":2: this problem has several rows",
	} {
		_, _, err := solve.ReadCandidates(t.Context(), data.Input{Data: fileOf(t, `{"question":"a","answer":"2","completion":"x"}`, second)}, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestQuestionsThatDifferOnlyInASpaceAreNotPooled(t *testing.T) {
	mixed, improper := "What is 1 1/2 + 1?", "What is 11/2 + 1?"
	problems := []data.Problem{testpolicy.Problem(mixed, "2.5"), testpolicy.Problem(improper, "6.5")}
	joined, err := solve.Join(problems, []solve.Problem{problemOf(improper, "", "6.5"), problemOf(mixed, "", "2.5")})
	require.NoError(t, err)
	require.Len(t, joined, 2)
	for _, problem := range joined {
		require.Len(t, problem.Candidates, 1)
		assert.Equal(t, problem.Answer, problem.Candidates[0].Response.Text())
	}

	_, err = solve.Join(problems[:1], []solve.Problem{problemOf(improper, "", "6.5")})
	assert.ErrorContains(t, err, "no row is left", "the numbers differ")
	_, err = solve.Join([]data.Problem{testpolicy.Problem("a b", "1"), testpolicy.Problem("ab", "2")}, []solve.Problem{problemOf("A B", "", "1")})
	assert.ErrorContains(t, err, "no row is left", "either could be meant")

	earlier := fileOf(t, `{"question":"`+improper+`","correct":false,"search":{}}`, `{"question":"`+mixed+`","correct":true,"search":{}}`)
	baseline, err := solve.ReadBaseline(t.Context(), earlier, problems)
	require.NoError(t, err)
	assert.Equal(t, solve.Baseline{true, false}, baseline)
}

func TestJoinMatchesWordingWhateverTheCaseAndSpace(t *testing.T) {
	problems := []data.Problem{testpolicy.Problem("Two and two?", "4"), testpolicy.Problem("Unmatched", "1")}
	joined, err := solve.Join(problems, []solve.Problem{problemOf("two  and two?", "", "x"), problemOf("other", "", "y"), problemOf("TWO AND TWO?", "", "z")})
	require.NoError(t, err)
	require.Len(t, joined, 1)
	assert.Equal(t, problems[0], joined[0].Problem)
	require.Len(t, joined[0].Candidates, 2)
	assert.Equal(t, "z", joined[0].Candidates[1].Response.Text())
	assert.Equal(t, problems[0].Prompt, joined[0].Candidates[1].Prompt)

	_, err = solve.Join(problems, nil)
	assert.ErrorContains(t, err, "no row is left")
}
