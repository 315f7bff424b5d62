package search

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var published = Exploration{C: 1.4, Alpha: 0.9, Gamma: 0.1, MaxChildren: 2}

// numbers is a reward model that prefers the larger number, and records what it is asked.
type numbers struct {
	asked []Match
	calls int
}

func (n *numbers) compare(_ context.Context, matches []Match) (chances []float64, _ error) {
	n.asked = append(n.asked, matches...)
	n.calls++
	for _, match := range matches {
		first, _ := strconv.ParseFloat(match.First, 64)
		second, _ := strconv.ParseFloat(match.Second, 64)
		chances = append(chances, first/(first+second))
	}
	return chances, nil
}

// grow runs a search in which a solution's rewrites are those of the script, in turn, and then itself.
// "" has the fresh solutions, and "fail" fails.
func grow(t *testing.T, r Refinement, problems int, script map[string][]string) []*Tree {
	var trees []*Tree
	for range problems {
		trees = append(trees, new(Tree))
	}
	used := map[Entry]int{}
	r.Refine = func(_ context.Context, moves []Move) (nodes []Node, _ error) {
		for _, move := range moves {
			from := Entry{Problem: move.Problem}
			if move.Parent != NoParent {
				from.Solution = trees[move.Problem].Nodes[move.Parent].Solution
			}
			node := Node{Solution: from.Solution}
			used[from]++
			if used[from] <= len(script[from.Solution]) {
				node.Solution = script[from.Solution][used[from]-1]
			}
			trees[move.Problem].Written += 10
			if node.Solution == "fail" {
				node.Failure = "scripted"
			}
			nodes = append(nodes, node)
		}
		return nodes, nil
	}
	for grown := 1; grown > 0; {
		var err error
		grown, err = r.Grow(t.Context(), trees)
		require.NoError(t, err)
	}
	return trees
}

func best(t *Tree) string { return t.Nodes[t.Ranked()[0]].Solution }

func TestValuesWorkedByHand(t *testing.T) {
	tree := grow(t, Refinement{Ranker: &Ranker{Compare: new(numbers).compare}, Nodes: 3, Exploration: published}, 1, map[string][]string{"": {"5"}, "5": {"9"}, "9": {"2"}})[0]
	require.Equal(t, []int{NoParent, 0, 1}, []int{tree.Nodes[0].Parent, tree.Nodes[1].Parent, tree.Nodes[2].Parent})
	// Q_global is ½, 1 and 0, and Q_local 0, 1 and 0. So Q is 0.45, 1 and 0 before each takes a tenth of its child's.
	assert.InDeltaSlice(t, []float64{0.9*0.45 + 0.1*0.9, 0.9, 0}, []float64{tree.Nodes[0].Q, tree.Nodes[1].Q, tree.Nodes[2].Q}, 1e-12)
	// The bounds are 0.495 + 1.4√(ln 3 / 3) = 1.34, 0.9 + 1.4√(ln 3 / 2) = 1.94 and 0 + 1.4√(ln 2) = 1.17.
	assert.Equal(t, 1, Refinement{Ranker: new(Ranker), Exploration: published}.choose(tree))
}

func TestANodeIsFullyExpandedOnlyOnceAChildIsBetter(t *testing.T) {
	tree := &Tree{Nodes: []Node{{Parent: NoParent, Q: 0.9}, {Solution: "a", Q: 0.1}, {Solution: "b", Q: 0.2}}}
	greedy := Refinement{Ranker: new(Ranker), Exploration: Exploration{MaxChildren: 2}}
	assert.Equal(t, 0, greedy.choose(tree))
	tree.Nodes[2].Q, tree.Nodes[2].Closed = 1, true
	assert.Equal(t, 1, greedy.choose(tree))
}

func TestSearchFindsWhatGreedyMisses(t *testing.T) {
	// The best lies behind a rewrite that is worse than the first solution.
	script := map[string][]string{"": {"90"}, "90": {"10", "60"}, "60": {"100"}}
	search := Refinement{Ranker: &Ranker{Compare: new(numbers).compare}, Nodes: 8, Exploration: published}
	assert.Equal(t, "100", best(grow(t, search, 1, script)[0]))
	search.Nodes = 1
	assert.Equal(t, "90", best(grow(t, search, 1, script)[0]))
	search.Nodes = 8
	search.Ranker = nil
	assert.Equal(t, "10", best(grow(t, search, 1, script)[0]), "Self-Refine ends wherever its chain does")
}

func TestEachComparisonIsMadeOnceAndProblemsShareTheCalls(t *testing.T) {
	rewardModel := new(numbers)
	trees := grow(t, Refinement{Ranker: &Ranker{Compare: rewardModel.compare}, Nodes: 8, Exploration: published}, 5, map[string][]string{"": {"1"}, "1": {"2"}, "2": {"1", "3"}})
	assert.Len(t, trees[4].Nodes, 8)
	assert.Len(t, rewardModel.asked, 5*3, "three different solutions")
	assert.Equal(t, 2, rewardModel.calls)
}

func TestInsertionFindsTheSameOrderInLogarithmicallyManyComparisons(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 50 {
		tree := new(Tree)
		values := random.Perm(16)
		rewardModel := new(numbers)
		for _, value := range values {
			tree.Nodes = append(tree.Nodes, Node{Parent: NoParent, Solution: strconv.Itoa(value + 1)})
		}
		require.NoError(t, Ranker{Compare: rewardModel.compare, Insert: true}.Rank(t.Context(), []*Tree{tree}))
		for i, value := range values {
			assert.Equal(t, 16-value, tree.Nodes[i].Rank)
		}
		assert.LessOrEqual(t, len(rewardModel.asked), 49) // Σ ⌈log₂ n⌉, against 120 pairs
	}
}

func TestScoresStandInForComparisons(t *testing.T) {
	scored := 0
	ranker := &Ranker{Score: func(_ context.Context, entries []Entry) (scores []float64, _ error) {
		for _, entry := range entries {
			score, _ := strconv.ParseFloat(entry.Solution, 64)
			scores = append(scores, score)
			scored++
		}
		return scores, nil
	}}
	tree := grow(t, Refinement{Ranker: ranker, Nodes: 6, Exploration: published}, 1, map[string][]string{"": {"0"}, "0": {"0.0"}, "0.0": {"0.6"}, "0.6": {"0.2"}})[0]
	assert.Equal(t, "0.6", best(tree))
	assert.Equal(t, len(tree.Ranked()), scored)
	assert.Equal(t, 0.5, tree.Chances()[0][1], "two scores of 0")
}

func TestAFailedNodeCostsOnlyItselfAndABudgetEndsTheSearch(t *testing.T) {
	rewardModel := new(numbers)
	search := Refinement{Ranker: &Ranker{Compare: rewardModel.compare}, Nodes: 4, Exploration: published}
	script := map[string][]string{"": {"fail", "1"}, "1": {"fail", "2"}}
	tree := grow(t, search, 1, script)[0]
	assert.Equal(t, []int{3, 1}, tree.Ranked())
	assert.Equal(t, []Match{{0, "2", "1"}}, rewardModel.asked)
	search.Budget = 15
	assert.Len(t, grow(t, search, 1, script)[0].Nodes, 2)
}
