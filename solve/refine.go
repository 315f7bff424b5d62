package solve

// Self-Refine rewrites its newest solution again and again. SR-MCTS (LLaMA-Berry, arXiv 2410.02884)
// ranks all the solutions so far, and chooses which to rewrite next.

import (
	"context"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/prefixes"
	"fullstep/internal/settings"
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
	if s.Config.Critique == byRewards && (s.Scorer == nil || !s.Scorer.ScoresSteps()) {
		return input.Errorf("--critique rewards needs a score for each step; pass --reward-model with a step reward model, or leave it out")
	}
	return settings.Check(&s.Config.Refining)
}

// refine grows the trees a node at a time, and saves them after each.
func refine(ctx context.Context, b *batch) ([]result, error) {
	ctx = prefixes.Keep(ctx)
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

// expand critiques the moves' parents, and then generates all the new solutions in one batch.
func (t *treeSearch) expand(ctx context.Context, moves []search.Move) ([]search.Node, error) {
	s := t.batch.solver
	reviews, err := t.review(ctx, moves)
	if err != nil {
		return nil, err
	}
	nodes := make([]search.Node, len(moves))
	solutions := make([]data.Response, len(moves))
	var questions []question
	var owners []int
	for i, move := range moves {
		switch review := reviews[i]; {
		case !review.accepts:
			nodes[i].Critique = review.critique
		case s.strategy.ranks: // a copy would teach the search nothing, so it gets a fresh solution
			t.parentOf(move).Closed = true
		default: // Self-Refine selects the newest, so it must keep this one
			nodes[i].Critique = review.critique
			solutions[i] = data.Response{Steps: []string{t.parentOf(move).Solution}, Finished: true}
			continue
		}
		questions = append(questions, reviews[i].next)
		owners = append(owners, i)
	}

	// The first solution is the greedy one, so that a search starts from what the model would answer anyway.
	isFirst := len(t.trees[moves[0].Problem].Nodes) == 0
	replies, err := t.ask(prefixes.OnSecondUse(ctx), questions, isFirst) // a sampled critique seldom recurs
	if err != nil {
		return nil, err
	}
	for n, i := range owners {
		written := replies[n].Response
		solutions[i] = data.Response{Steps: []string{questions[n].start + written.Text()}, Finished: written.Finished}
	}

	for i, move := range moves {
		nodes[i].Solution = solutions[i].Text()
		if nodes[i].Failure, err = t.failureOf(move.Problem, solutions[i]); err != nil {
			return nil, err
		}
		nodes[i].Closed = !t.hasRoomToRewrite(move.Problem, nodes[i].Solution)
	}
	return nodes, nil
}

func (t *treeSearch) parentOf(move search.Move) *search.Node {
	return &t.trees[move.Problem].Nodes[move.Parent]
}

// hasRoomToRewrite takes a rewrite to be about as long as the solution.
func (t *treeSearch) hasRoomToRewrite(problem int, solution string) bool {
	s := t.batch.solver
	encoder := s.Policy.Encoder
	ids, err := encoder.Prompt(s.Config.RefinePrompts.Rewrite(encoder, t.batch.problems[problem].Prompt, solution, ""))
	return err == nil && len(ids)+encoder.Count(solution) < s.Policy.Config.MaxPositions
}
