package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/search"
	"fullstep/solve"
)

// treeSearchFlags search with SR-MCTS and the pairwise reward model.
func treeSearchFlags(t *testing.T, problems string) []any {
	return []any{"--strategy sr-mcts --nodes 5 --model", refinerModel(t), "--reward-model", pairwiseRewardModel(t), "--data", problems, "--max-new-tokens 64"}
}

func TestTreeSearchCannotSeeTheReferenceAnswer(t *testing.T) {
	t.Parallel()
	trees := func(verb, problem string) []search.Tree {
		trace := tempPath(t, "trace")
		succeed(t, verb, treeSearchFlags(t, write(t, "p.jsonl", problem)), "--trace", trace)
		return column[search.Tree](t, trace, "tree")
	}
	withReference := trees("eval", `{"question": "1+1+1?", "answer": 3, "solution": "Step 1: 2"}`)
	assert.Len(t, withReference[0].Nodes, 5)
	assert.Equal(t, withReference, trees("eval", `{"question": "1+1+1?", "answer": 9}`))
	assert.Equal(t, withReference, trees("solve", `{"question": "1+1+1?"}`))
}

func TestTreeSearchIsComparedWithAVoteOfEqualTokensAndItsTreesTrainASummarizer(t *testing.T) {
	t.Parallel()
	flags := treeSearchFlags(t, sumProblems(t))
	trace := tempPath(t, "trace")
	out := tempPath(t, "out")
	e := summary[solve.Evaluation](t, "eval", flags, "--limit 12 --trace", trace, "--out", out)
	assert.Equal(t, 60, e.Trees.Nodes)
	assert.Greater(t, e.Trees.Comparisons, 0)
	assert.GreaterOrEqual(t, e.AnyRight.Value, e.Accuracy.Value)
	voteTokens := *e.Curve[len(e.Curve)-1].Tokens
	assert.GreaterOrEqual(t, voteTokens, *e.Tokens)
	assert.Less(t, voteTokens, *e.Tokens+12*64)
	assert.NotContains(t, read(t, out), `"nodes":[`)
	assert.Regexp(t, `"critique":"Wrong: `, read(t, trace), "the prompts come with the model")

	page := tempPath(t, "report.html")
	succeed(t, "report", trace, "--out", page)
	assert.Equal(t, 12, strings.Count(read(t, page), "<svg"))

	summarizer := tempPath(t, "summarizer")
	succeed(t, "sft --learn summarize --model", refinerModel(t), "--data", trace, "--lora-rank 0 --max-steps 20 --lr 0.003 --out", summarizer)
	e = summary[solve.Evaluation](t, "eval", flags, "--limit 12 --summarize --nodes 2 --model", summarizer)
	assert.Greater(t, e.Trees.Summarized, 6)
}

func TestEveryScorerAndBaselineGrowsATree(t *testing.T) {
	t.Parallel()
	grow := func(flags ...any) search.Tree {
		trace := tempPath(t, "trace")
		succeed(t, "solve --limit 1 --nodes 4 --max-new-tokens 64 --model", refinerModel(t), "--data", sumProblems(t), "--trace", trace, flags)
		return column[search.Tree](t, trace, "tree")[0]
	}
	chain := grow("--strategy self-refine")
	for i, parent := range []int{search.NoParent, 0, 1, 2} {
		assert.Equal(t, parent, chain.Nodes[i].Parent)
	}
	assert.Len(t, grow("--strategy self-refine --token-budget", chain.Read/4).Nodes, 2)

	selfScored := grow("--strategy sr-mcts --score-prompt %")
	rewarded := grow("--strategy sr-mcts --reward-model", processRewardModel(t))
	assert.NotEqual(t, *selfScored.Nodes[0].Score, *rewarded.Nodes[0].Score)

	truncated := 0
	for _, node := range grow("--strategy sr-mcts --score-prompt % --max-new-tokens 3").Nodes {
		if node.Failure == "cut off" {
			truncated++
		}
	}
	assert.Equal(t, 4, truncated)
}
