package solve_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/solve"
)

// rated is a solution of two steps, whose first spells the reward that byDigit gives it, in tenths.
func rated(tenths int, answer string) string { return fmt.Sprintf("r%d\n#### %s", tenths, answer) }

// byDigit gives the step "r7" the reward 0.7, and any other kind of step 1.
var byDigit = testpolicy.Scorer(func(step string) float64 {
	if len(step) < 2 || step[0] != 'r' {
		return 1
	}
	return float64(step[1]-'0') / 10
})

// comparerFunc is a pairwise reward model that reads 10 tokens for a comparison.
type comparerFunc func(first, second string) float64

func (f comparerFunc) Compare(_ context.Context, byProblem [][]data.Comparison) ([]prm.Compared, error) {
	compared := make([]prm.Compared, len(byProblem))
	for i, comparisons := range byProblem {
		for _, c := range comparisons {
			compared[i].Probabilities = append(compared[i].Probabilities, f(c.First, c.Second))
			compared[i].TokensRead += 10
		}
	}
	return compared, nil
}

var higherDigit = comparerFunc(func(first, second string) float64 { return 0.5 + (byDigit(first)-byDigit(second))/2 })

func configOf(strategy string, samples int) solve.Config {
	config := solve.DefaultConfig()
	config.Strategy = strategy
	config.Decoding.Samples = samples
	config.Decoding.MaxNewTokens = 32
	return config
}

// writing is a policy whose n-th sample of any request is the n-th text.
func writing(t *testing.T, texts ...string) (*policy.Policy, *testpolicy.Generator) {
	return testpolicy.New(t, func(_ policy.Request, n int) string { return texts[n%len(texts)] })
}

func problemOf(question, answer string, candidates ...string) solve.Problem {
	problem := solve.Problem{Problem: testpolicy.Problem(question, answer)}
	for _, text := range candidates {
		response := data.Response{Steps: []string{text}, Finished: true}
		problem.Candidates = append(problem.Candidates, problem.Sample(response.Resplit(data.LineSteps)))
	}
	return problem
}

func solveAll(t *testing.T, solver *solve.Solver, problems ...solve.Problem) []data.Row {
	t.Helper()
	require.NoError(t, solver.Prepare(problems))
	rows, err := solver.Solve(t.Context(), solve.Batch{})
	require.NoError(t, err)
	require.Len(t, rows, len(problems))
	return rows
}

func column[T any](t *testing.T, row data.Row, name string) (value T) {
	t.Helper()
	require.NoError(t, row.Get(name, &value))
	return value
}

func fileOf(t *testing.T, lines ...string) string {
	path := filepath.Join(t.TempDir(), "rows.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
	return path
}
