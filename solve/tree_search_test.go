package solve_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/search"
	"fullstep/solve"
)

// refiner is a policy that begins with the first solution, and rewrites each one as the next.
func refiner(t *testing.T, solutions ...string) (*policy.Policy, *testpolicy.Generator) {
	return testpolicy.New(t, func(request policy.Request, _ int) string {
		messages := request.Problem.Prompt.Messages
		switch len(messages) {
		case 0:
			return solutions[0]
		case 3: // the problem, a solution, and the request for a critique
			return "wrong"
		}
		return solutions[min(slices.Index(solutions, messages[1].Content)+1, len(solutions)-1)]
	})
}

func treeOf(t *testing.T, row data.Row) *search.Tree {
	tree, err := solve.ParseTree(row)
	require.NoError(t, err)
	return tree
}

func TestBordaComparesEveryPairOfUsableSamples(t *testing.T) {
	p, _ := writing(t, rated(2, "1"), rated(8, "2"), rated(9, "3")+testpolicy.Truncated, rated(5, "1"))
	solver := &solve.Solver{Config: configOf(solve.Auto, 4), Policy: p, Comparer: higherDigit, Traces: true}
	row := solveAll(t, solver, problemOf("q", "2"))[0]
	assert.Equal(t, "borda", solver.Config.Strategy)
	assert.True(t, column[bool](t, row, "correct"))
	assert.Equal(t, []string{rated(8, "2"), rated(5, "1"), rated(2, "1")}, solve.RankedSolutions(treeOf(t, row)))
	assert.Equal(t, &solve.TreeCost{Nodes: 4, Failed: 1, Comparisons: 3, ReadTokens: 30}, column[solve.Cost](t, row, "search").Tree)
}

func TestBordaPassesOverAWinnerWithoutAnAnswer(t *testing.T) {
	row := solveAll(t, &solve.Solver{Config: configOf("borda", 1), Comparer: higherDigit}, problemOf("q", "2", rated(1, "1"), "no idea", rated(5, "2")))[0]
	assert.Equal(t, "2", column[string](t, row, "final_answer"))
}

func TestSelfRefineKeepsTheNewestAndSRMCTSTheBest(t *testing.T) {
	solutions := []string{rated(3, "1"), rated(9, "2"), rated(1, "3")}
	for name, c := range map[string]struct {
		solver solve.Solver
		want   string
	}{
		"self-refine":            {solve.Solver{Config: configOf("self-refine", 1)}, "3"},
		"sr-mcts by scores":      {solve.Solver{Config: configOf("sr-mcts", 1), Scorer: byDigit}, "2"},
		"sr-mcts by comparisons": {solve.Solver{Config: configOf("sr-mcts", 1), Comparer: higherDigit}, "2"},
	} {
		t.Run(name, func(t *testing.T) {
			c.solver.Policy, _ = refiner(t, solutions...)
			c.solver.Config.Refining.Nodes = 3
			c.solver.Traces = true
			row := solveAll(t, &c.solver, problemOf("q", "2"))[0]
			assert.Equal(t, c.want, column[string](t, row, "final_answer"))

			tree := treeOf(t, row)
			require.Len(t, tree.Nodes, 3)
			assert.Equal(t, search.NoParent, tree.Nodes[0].Parent)
			for _, node := range tree.Nodes[1:] {
				assert.Equal(t, "wrong", node.Critique)
				assert.Equal(t, solutions[node.Parent+1], node.Solution)
			}
			assert.Equal(t, 3*len(solutions[0])+2*len("wrong"), *column[solve.Cost](t, row, "search").Tokens)
		})
	}
}

func TestASpentBudgetBeginsNoFurtherNode(t *testing.T) {
	p, _ := refiner(t, rated(3, "1"), rated(9, "2"))
	config := configOf("self-refine", 1)
	config.Refining.TokenBudget = 1
	row := solveAll(t, &solve.Solver{Config: config, Policy: p}, problemOf("q", "2"))[0]
	assert.Equal(t, 1, column[solve.Cost](t, row, "search").Tree.Nodes)
}

func TestAResumedSearchGivesWhatAnUninterruptedOneGives(t *testing.T) {
	run := func(nodes int, stateFile string) (rows []data.Row, calls int) {
		p, generator := refiner(t, rated(3, "1"), rated(5, "2"), rated(4, "3"), rated(9, "4"))
		solver := &solve.Solver{Config: configOf("sr-mcts", 1), Policy: p, Comparer: higherDigit, Traces: true}
		solver.Config.Refining.Nodes = nodes
		require.NoError(t, solver.Prepare([]solve.Problem{problemOf("q", "4")}))
		rows, err := solver.Solve(t.Context(), solve.Batch{StateFile: stateFile})
		require.NoError(t, err)
		return rows, len(generator.Calls)
	}
	stateFile := filepath.Join(t.TempDir(), "state.json")
	whole, allCalls := run(5, "")
	_, firstCalls := run(2, stateFile)
	resumed, laterCalls := run(5, stateFile)
	assert.Equal(t, whole, resumed)
	assert.Equal(t, allCalls, firstCalls+laterCalls)
}

func TestASummaryReadsTheBestFirstAndCountsOnlyWithAnAnswer(t *testing.T) {
	for summary, want := range map[string]string{"#### 5": "5", "no idea": "2", "#### 5" + testpolicy.Truncated: "2"} {
		var asked string
		p, _ := testpolicy.New(t, func(request policy.Request, n int) string {
			if request.Problem.Prompt.Question == "q" {
				return []string{rated(1, "1"), rated(9, "2"), rated(5, "3")}[n]
			}
			asked = request.Problem.Prompt.Question
			return summary
		})
		config := configOf("borda", 3)
		config.Refining.Summarize = true
		config.RefinePrompts = policy.RefinePrompts{SummaryPrompt: "{question}|{solutions}", SummarySize: 2}
		row := solveAll(t, &solve.Solver{Config: config, Policy: p, Comparer: higherDigit}, problemOf("q", "5"))[0]
		assert.Equal(t, "q|Attempt 1:\nr9\n#### 2\n\nAttempt 2:\nr5\n#### 3", asked)
		assert.Equal(t, want, column[string](t, row, "final_answer"))
		assert.Equal(t, want == "5", column[solve.Cost](t, row, "search").Tree.Summarized == 1)
	}
}

func TestADamagedTraceIsRefused(t *testing.T) {
	for tree, want := range map[string]string{
		`null`:                                "--trace",
		`{"format":2}`:                        "upgrade fullstep",
		`{"format":1,"nodes":[{"parent":0}]}`: "no earlier node",
		`{"format":1,"nodes":[{"parent":-1}],"comparisons":[{"first":0,"second":1}]}`: "are compared",
	} {
		_, err := solve.ParseTree(data.NewRow().With("tree", json.RawMessage(tree)))
		assert.ErrorContains(t, err, want)
	}
}

// cannedComparer gives the same results whatever it is shown.
type cannedComparer []prm.Compared

func (c cannedComparer) Compare(context.Context, [][]data.Comparison) ([]prm.Compared, error) {
	return c, nil
}

func TestAComparerMustJudgeEveryComparison(t *testing.T) {
	for want, comparer := range map[string]cannedComparer{"0 results for 1 problems": {}, "0 probabilities for 1 comparisons": {{}}} {
		solver := &solve.Solver{Config: configOf("borda", 1), Comparer: comparer}
		require.NoError(t, solver.Prepare([]solve.Problem{problemOf("q", "1", "#### 1", "#### 2")}))
		_, err := solver.Solve(t.Context(), solve.Batch{})
		assert.ErrorContains(t, err, want)
	}
}
