package solve_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/lists"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/search"
	"fullstep/solve"
)

// scripted is a policy with one critique, which writes a solution's rest by what it starts with.
func scripted(t *testing.T, critique string, rests map[string]string) *policy.Policy {
	p, _ := testpolicy.New(t, func(request policy.Request, _ int) string {
		if len(request.Problem.Prompt.Messages) > 0 {
			return critique
		}
		return rests[request.Prefix]
	})
	return p
}

func treeSolver(strategy string, p *policy.Policy) *solve.Solver {
	solver := &solve.Solver{Config: configOf(strategy, 1), Policy: p, Scorer: byDigit, Traces: true}
	solver.Config.Refining.Nodes = 2
	return solver
}

func TestThePolicyGoesOnFromBeforeTheStepThatItQuotes(t *testing.T) {
	p := scripted(t, "Wrong: r2", map[string]string{"": "r9\nr2\n#### 1", "r9\n": "r8\n#### 2"})
	tree := treeOf(t, solveAll(t, treeSolver("sr-mcts", p), problemOf("q", "2"))[0])
	assert.Equal(t, "r9\nr8\n#### 2", tree.Nodes[1].Solution)
	assert.Equal(t, 0, tree.Nodes[1].Parent)
}

func TestASolutionWithNoMistakeIsNotRewritten(t *testing.T) {
	p := scripted(t, "No mistake.", map[string]string{"": rated(5, "1")})
	parents := func(tree *search.Tree) []int {
		return lists.Map(tree.Nodes, func(n search.Node) int { return n.Parent })
	}

	tree := treeOf(t, solveAll(t, treeSolver("sr-mcts", p), problemOf("q", "2"))[0])
	assert.True(t, tree.Nodes[0].Closed)
	assert.Equal(t, []int{search.NoParent, search.NoParent}, parents(tree), "the search goes on from a fresh solution")

	selfRefine := treeSolver("self-refine", p)
	selfRefine.Scorer = nil
	row := solveAll(t, selfRefine, problemOf("q", "2"))[0]
	chain := treeOf(t, row)
	assert.Equal(t, []int{search.NoParent, 0}, parents(chain))
	assert.Equal(t, rated(5, "1"), chain.Nodes[1].Solution)
	assert.Equal(t, len(rated(5, "1")+"No mistake."), *column[solve.Cost](t, row, "search").Tokens, "the copy costs nothing")
}

func TestACritiqueByRewardsSamplesAgainFromTheLargestFall(t *testing.T) {
	// The second step falls by 0.1, the third by 0.5, and the fourth, which is lowest, by 0.2.
	p := scripted(t, "", map[string]string{"": "r9\nr8\nr3\nr1\n#### 1", "r9\nr8\n": "r7\n#### 2"})
	for _, strategy := range []string{"sr-mcts", "self-refine"} {
		solver := treeSolver(strategy, p)
		solver.Config.Critique = "rewards"
		solver.Evaluates = true
		rows := solveAll(t, solver, problemOf("q", "2"))
		rewrite := treeOf(t, rows[0]).Nodes[1]
		assert.Equal(t, "r9\nr8\nr7\n#### 2", rewrite.Solution)
		assert.Equal(t, "The reward falls most at step 3.", rewrite.Critique)

		e, err := solver.Evaluate(rows)
		require.NoError(t, err)
		assert.Equal(t, 1, e.Trees.Mended)
		assert.Zero(t, e.Trees.Broken)
		assert.Equal(t, 1.0, e.GainOverBestOfN.Value, "every independent sample is wrong")
	}
}

func TestARewriteOfARightSolutionAsAWrongOneCountsAsBroken(t *testing.T) {
	solver := treeSolver("sr-mcts", scripted(t, "Wrong: r2", map[string]string{"": "r9\nr2\n#### 2", "r9\n": "#### 1"}))
	solver.Evaluates = true
	e, err := solver.Evaluate(solveAll(t, solver, problemOf("q", "2")))
	require.NoError(t, err)
	assert.Zero(t, e.Trees.Mended)
	assert.Equal(t, 1, e.Trees.Broken)
}

func TestACritiqueByRewardsNeedsAStepRewardModelAndRewrites(t *testing.T) {
	p, _ := writing(t, "#### 1")
	for want, solver := range map[string]*solve.Solver{
		"needs a score for each step":    {Config: configOf("sr-mcts", 1), Policy: p, Comparer: higherDigit},
		"is for self-refine and sr-mcts": {Config: configOf("best-of-n", 2), Policy: p, Scorer: byDigit},
	} {
		solver.Config.Critique = "rewards"
		assert.ErrorContains(t, solver.Prepare([]solve.Problem{problemOf("q", "1")}), want)
	}
}
