package search

import (
	"cmp"
	"context"
	"math"
	"slices"

	"fullstep/internal/stats"
)

// Move asks for a tree's next node: a critique and a rewrite of Parent, or with NoParent a fresh solution.
type Move struct{ Problem, Parent int }

// Refinement searches among whole solutions, each a rewrite of an earlier one. With a Ranker it is
// LLaMA-Berry's SR-MCTS. Without one it is Self-Refine, which always rewrites the newest.
type Refinement struct {
	// Refine gives a node for each move. If it closes a move's parent, that node is a fresh solution.
	Refine func(ctx context.Context, moves []Move) ([]Node, error)
	Ranker *Ranker

	Nodes  int // in a finished tree, failed ones included
	Budget int // no node is begun once a tree has written and read this many tokens; 0 for no limit
	Exploration
}

// Exploration is SR-MCTS's constants.
type Exploration struct {
	C           float64 // UCB's exploration constant
	Alpha       float64 // the share of Q that is global rank; the rest is wins against neighbours
	Gamma       float64 // the share of a child's Q that its parent takes
	MaxChildren int
}

// Grow adds a node to every unfinished tree, all in one batch, and counts them. After an error the
// trees are to be discarded.
func (r Refinement) Grow(ctx context.Context, trees []*Tree) (grown int, err error) {
	var moves []Move
	for problem, tree := range trees {
		if len(tree.Nodes) < r.Nodes && (r.Budget == 0 || tree.Written+tree.Read < r.Budget) {
			moves = append(moves, Move{problem, r.choose(tree)})
		}
	}
	if moves == nil {
		return 0, nil
	}
	nodes, err := r.Refine(ctx, moves)
	if err != nil {
		return 0, err
	}
	for i, move := range moves {
		tree := trees[move.Problem]
		nodes[i].Parent = move.Parent
		if move.Parent != NoParent && tree.Nodes[move.Parent].Closed {
			nodes[i].Parent = NoParent
		}
		tree.Nodes = append(tree.Nodes, nodes[i])
	}
	if r.Ranker == nil {
		for _, tree := range trees {
			tree.rankByAge()
		}
		return len(moves), nil
	}
	if err := r.Ranker.Rank(ctx, trees); err != nil {
		return 0, err
	}
	for _, tree := range trees {
		r.value(tree)
	}
	return len(moves), nil
}

// rankByAge puts the newest first. An earlier node with the same text shares its place.
func (t *Tree) rankByAge() {
	valid := t.Sound()
	for age, i := range valid {
		rank := len(valid) - age
		t.Nodes[i].Rank = rank
		t.Nodes[t.original(i)].Rank = rank
	}
}

// choose takes the highest Q + c·√(ln N(parent) / N) among the nodes that are not fully expanded.
// A repeated solution adds nothing, so only its first node can be chosen.
func (r Refinement) choose(t *Tree) int {
	open := t.where(func(i int, n Node) bool {
		children := t.children(i)
		full := len(children) >= r.MaxChildren && slices.ContainsFunc(children, func(child int) bool { return t.Nodes[child].Q > n.Q })
		return !n.Closed && (r.Ranker == nil || !full && t.original(i) == i)
	})
	if open == nil {
		return NoParent
	}
	if r.Ranker == nil {
		return open[len(open)-1]
	}
	visits := map[int]float64{} // the size of each node's subtree, itself included
	for i := range t.Nodes {
		visits[NoParent]++
		for ancestor := i; ancestor != NoParent; ancestor = t.Nodes[ancestor].Parent {
			visits[ancestor]++
		}
	}
	ucb := func(i int) float64 {
		return t.Nodes[i].Q + r.C*math.Sqrt(math.Log(visits[t.Nodes[i].Parent])/visits[i])
	}
	return slices.MaxFunc(open, func(a, b int) int { return cmp.Compare(ucb(a), ucb(b)) })
}

// value turns Q_global into Q = α·Q_global + (1 − α)·Q_local, and backs it up. A new node moves every
// rank, so all values are made anew, from the leaves up.
func (e Exploration) value(t *Tree) {
	chances := t.Chances()
	for _, i := range slices.Backward(t.Sound()) {
		node := &t.Nodes[i]
		children := t.children(i)
		var wins []float64
		for _, other := range append([]int{node.Parent}, children...) {
			if other == NoParent {
				continue
			}
			outcome := cmp.Compare(chances[i][other], 0.5)
			if math.IsNaN(chances[i][other]) {
				outcome = cmp.Compare(t.Nodes[other].Rank, node.Rank)
			}
			wins = append(wins, float64(outcome+1)/2)
		}
		if wins != nil {
			node.Q = e.Alpha*node.Q + (1-e.Alpha)*stats.Mean(wins)
		}
		for _, child := range children {
			node.Q = (1-e.Gamma)*node.Q + e.Gamma*t.Nodes[child].Q
		}
	}
}
