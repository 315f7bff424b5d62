package solve

// Borda ranks independent samples, as the roots of a tree, by LLaMA-Berry's Enhanced Borda Count.

import (
	"context"

	"fullstep/internal/input"
	"fullstep/search"
)

var borda = Strategy{Name: "borda", Help: "the sample that wins most comparisons", find: rankSamples, check: checkBorda, ranks: true}

func checkBorda(s *Solver) error {
	if s.Comparer == nil && s.Scorer == nil {
		return input.Errorf(`--strategy borda needs a reward model; pass --reward-model with the folder that "prm --kind pairwise" wrote`)
	}
	return nil
}

func rankSamples(ctx context.Context, b *batch) ([]result, error) {
	groups, err := b.sample(ctx)
	if err != nil {
		return nil, err
	}
	t := newTreeSearch(b)
	for i, tree := range t.trees {
		for _, sample := range groups[i] {
			node := search.Node{Parent: search.NoParent, Solution: sample.Response.Text()}
			if node.Failure, err = t.failureOf(i, sample.Response); err != nil {
				return nil, err
			}
			if sample.StepRewards != nil && b.solver.Comparer == nil {
				node.Score = new(b.solver.score(sample))
			}
			tree.Nodes = append(tree.Nodes, node)
			if sample.Tokens != nil {
				tree.Written += sample.Tokens.Count
			}
		}
	}
	if err := t.ranker().Rank(ctx, t.trees); err != nil {
		return nil, err
	}
	return t.results(ctx, groups)
}
