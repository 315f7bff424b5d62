package rag_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
	"fullstep/rag"
)

// treeSearchOf first searches or guesses. After a search it gives an answer that is right, or half right.
func treeSearchOf(t *testing.T) rag.TreeSearch {
	sampler, _ := samplerOf(t, func(request policy.Request, n int) string {
		if request.Prefix == "" {
			return []string{"<search>capital", "<answer>Lyon", "<search>capital"}[n]
		}
		return []string{"<answer>Paris", "<answer>Paris France", "<answer>Paris"}[n]
	})
	score := testpolicy.Scorer(func(step string) float64 {
		if strings.Contains(step, "Lyon") {
			return 0.4
		}
		return 0.6
	})
	return rag.TreeSearch{Sampler: sampler, Branching: rag.Branching{Iterations: 8, Branches: 3, Depth: 4}, Score: score.Score}
}

func TestAValueTreeHasEachDifferentStepWithItsLabelAndF1(t *testing.T) {
	treeSearch := treeSearchOf(t)
	iterations := 0
	treeSearch.OnIterations = func(count int) { iterations += count }
	trees, err := treeSearch.Grow(t.Context(), questionsOf(t, "a", "b"), "")
	require.NoError(t, err)
	assert.Equal(t, 2*8, iterations)

	for _, tree := range trees {
		var nodes []string
		for _, node := range tree.Nodes[1:] {
			nodes = append(nodes, fmt.Sprintf("%s under %d: label %.0f, F1 %.2f", node.Step.Content, node.Parent, node.Label, node.F1))
		}
		assert.Equal(t, []string{
			"capital under 0: label 1, F1 0.00",
			"Lyon under 0: label 0, F1 0.00",
			"Paris under 1: label 1, F1 1.00",
			"Paris France under 1: label 1, F1 0.67",
		}, nodes)

		read, err := rag.ParseValueTree(tree.TreeRow())
		require.NoError(t, err)
		assert.Equal(t, tree.StepTree, read.StepTree)
	}
	trees[0].Format++
	_, err = rag.ParseValueTree(trees[0].TreeRow())
	assert.ErrorIs(t, err, checkpoints.ErrLaterFormat)

	_, err = rag.TreeSearch{}.Grow(t.Context(), nil, "")
	assert.ErrorContains(t, err, "--iterations")
}

func TestAWrongAnswerIsBadWhateverTheRewardModelSays(t *testing.T) {
	treeSearch := treeSearchOf(t)
	treeSearch.Score = testpolicy.Scorer(func(string) float64 { return 1 }).Score
	trees, err := treeSearch.Grow(t.Context(), questionsOf(t, "a"), "")
	require.NoError(t, err)
	guess := trees[0].Nodes[2]
	assert.Equal(t, "Lyon", guess.Step.Content)
	assert.Zero(t, guess.Label)
}

func TestAValueTreesScorerMustScoreEveryStep(t *testing.T) {
	treeSearch := treeSearchOf(t)
	treeSearch.Score = func(context.Context, []data.Sample) ([][]float64, error) { return nil, nil }
	_, err := treeSearch.Grow(t.Context(), questionsOf(t, "q"), "")
	assert.ErrorContains(t, err, "scored 0 of 2 samples")
}
