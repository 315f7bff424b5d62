package solve

// Self-Refine rewrites its newest solution again and again. SR-MCTS (LLaMA-Berry, arXiv 2410.02884)
// ranks all the solutions so far, and chooses which to rewrite next.

import (
	"context"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/policy"
	"fullstep/search"
)

// Refining is the settings of the strategies that rank or rewrite whole solutions.
type Refining struct {
	Nodes       int     `min:"1" default:"8" help:"Solutions in the tree of self-refine or sr-mcts."`
	Compare     string  `enum:"all,insert" default:"all" help:"all has a pairwise reward model compare every pair; insert places a solution by binary search, in about log₂ n comparisons."`
	TokenBudget int     `min:"0" placeholder:"N" help:"Begin no further node once a problem has generated and read this many tokens."`
	Summarize   bool    `help:"Write the final solution from the top-ranked ones."`
	Exploration float64 `min:"0" default:"1.4" help:"sr-mcts's bonus for nodes with few visits, c."`
	RankWeight  float64 `min:"0" max:"1" default:"0.9" help:"The share of a node's Q that is its global rank, α; the rest is its wins against neighbours."`
	Backup      float64 `min:"0" max:"1" default:"0.1" help:"The share of a child's Q that its parent takes, γ."`
	MaxChildren int     `min:"1" default:"2" help:"A node with this many children, one of them better than itself, is not rewritten again."`
}

var (
	selfRefine = Strategy{
		Name:      "self-refine",
		Help:      "a chain of critiques and rewrites",
		find:      refine,
		check:     checkRefining,
		generates: true,
		searches:  true,
		rewrites:  true,
	}
	srMCTS = Strategy{
		Name:      "sr-mcts",
		Help:      "LLaMA-Berry's tree of rewrites",
		find:      refine,
		check:     checkRefining,
		generates: true,
		searches:  true,
		rewrites:  true,
		ranks:     true,
	}
)

func checkRefining(s *Solver) error {
	if s.strategy.ranks && s.Scorer == nil && s.Comparer == nil && s.Policy.Local() == nil {
		return input.Errorf("a model's own scores come from its logits, which --generator does not give; pass --reward-model")
	}
	return settings.Check(&s.Config.Refining)
}

// refine grows the trees a node at a time, and saves them after each.
func refine(ctx context.Context, b *batch) ([]result, error) {
	t := newTreeSearch(b)
	c := b.solver.Config.Refining
	refinement := search.Refinement{
		Refine:      t.expand,
		Nodes:       c.Nodes,
		Budget:      c.TokenBudget,
		Exploration: search.Exploration{C: c.Exploration, Alpha: c.RankWeight, Gamma: c.Backup, MaxChildren: c.MaxChildren},
	}
	if b.solver.strategy.ranks {
		refinement.Ranker = t.ranker()
	}
	uncounted := len(t.trees) * c.Nodes
	err := disk.InRounds(b.stateFile, &t.trees, func() (more bool, err error) {
		grown, err := refinement.Grow(ctx, t.trees)
		b.onSolutions(grown)
		uncounted -= grown
		return grown > 0, err
	})
	if err != nil {
		return nil, err
	}
	b.onSolutions(uncounted) // those of an earlier run, and those that the budget saved

	groups := make([][]data.Sample, len(t.trees))
	for i, tree := range t.trees {
		for _, node := range tree.Nodes {
			groups[i] = append(groups[i], t.sampleOf(i, node.Solution, node.Failure != truncatedNode))
		}
	}
	return t.results(ctx, groups)
}

// expand generates fresh solutions and critiques in one batch, and then the rewrites in another.
func (t *treeSearch) expand(ctx context.Context, moves []search.Move) ([]search.Node, error) {
	s := t.batch.solver
	prompts, encoder := s.Config.RefinePrompts, s.Policy.Encoder
	problemOf := func(move search.Move) data.Prompt { return t.batch.problems[move.Problem].Prompt }
	parentOf := func(move search.Move) string { return t.trees[move.Problem].Nodes[move.Parent].Solution }

	var openings []question
	for _, move := range moves {
		asked := problemOf(move)
		if move.Parent != search.NoParent {
			asked = prompts.Critique(encoder, asked, parentOf(move))
		}
		openings = append(openings, question{move.Problem, asked})
	}
	// The first solution is the greedy one, so that a search starts from what the model would answer anyway.
	isFirst := len(t.trees[moves[0].Problem].Nodes) == 0
	replies, err := t.ask(ctx, openings, isFirst)
	if err != nil {
		return nil, err
	}

	nodes := make([]search.Node, len(moves))
	var rewriting []question
	var owners []int
	for i, move := range moves {
		if move.Parent == search.NoParent {
			continue
		}
		nodes[i].Critique = replies[i].Response.Text()
		rewriting = append(rewriting, question{move.Problem, prompts.Rewrite(encoder, problemOf(move), parentOf(move), nodes[i].Critique)})
		owners = append(owners, i)
	}
	rewrites, err := t.ask(ctx, rewriting, false)
	if err != nil {
		return nil, err
	}
	for n, i := range owners {
		replies[i] = rewrites[n]
	}

	for i, move := range moves {
		nodes[i].Solution = replies[i].Response.Text()
		if nodes[i].Failure, err = t.failureOf(move.Problem, replies[i].Response); err != nil {
			return nil, err
		}
		nodes[i].Closed = !hasRoomToRewrite(s.Policy, prompts, problemOf(move), replies[i])
	}
	return nodes, nil
}

// hasRoomToRewrite takes a rewrite to be about as long as the solution.
func hasRoomToRewrite(p *policy.Policy, prompts policy.RefinePrompts, problem data.Prompt, solution data.Sample) bool {
	ids, err := p.Encoder.Prompt(prompts.Rewrite(p.Encoder, problem, solution.Response.Text(), ""))
	return err == nil && len(ids)+solution.Tokens.Count < p.Config.MaxPositions
}
