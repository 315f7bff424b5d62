package solve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/solve"
)

func TestAWiderBeamFindsThePathThatStartsWorse(t *testing.T) {
	continuations := map[string][]string{
		"":         {"r9\nmore", "r6\nmore"},
		"r9\n":     {"r1 #### 1", "r2 #### 1"},
		"r6\n":     {"r8\nmore", "r7\nmore"},
		"r6\nr8\n": {"#### 2", "#### 2"},
		"r6\nr7\n": {"#### 2", "#### 2"},
	}
	for width, want := range map[int]string{1: "r9\nr2 #### 1", 2: "r6\nr8\n#### 2"} {
		spent := 0
		p, _ := testpolicy.New(t, func(request policy.Request, n int) string {
			text := continuations[request.Prefix][n%2]
			spent += len(text)
			return text
		})
		config := configOf("beam", 4)
		config.Beam.BeamWidth = width
		row := solveAll(t, &solve.Solver{Config: config, Policy: p, Scorer: byDigit}, problemOf("q", "2"))[0]
		assert.Equal(t, want, column[string](t, row, "completion"))
		assert.Equal(t, spent, *column[solve.Cost](t, row, "search").Tokens, "dropped tokens count too")
	}
}

func TestAtItsDepthABeamWritesToTheEnd(t *testing.T) {
	p, generator := writing(t, "r5\nr6\n#### 2")
	config := configOf("beam", 2)
	config.Beam.BeamDepth = 2
	row := solveAll(t, &solve.Solver{Config: config, Policy: p, Scorer: byDigit}, problemOf("q", "2"))[0]
	assert.Equal(t, []string{"r5\n", "r5\n", "r6\n", "#### 2"}, column[[]string](t, row, "completions"))
	require.Len(t, generator.Calls, 2)
	assert.Equal(t, config.Decoding.MaxNewTokens-len("r5\n"), generator.Calls[1][0].Limit, "the limit is the whole solution's")
}
