package search

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// ValueNode is the steps from the root to here. S is whatever its caller needs of a step.
type ValueNode[S any] struct {
	Parent int     `json:"parent"`
	Step   S       `json:"step"`
	Ended  bool    `json:"ended,omitempty"`
	F1     float64 `json:"f1,omitempty"` // of the answer, in a node that has ended
	Label  float64 `json:"label"`        // the reward model's, 0 or 1

	// What has been backed up through it. The two sums are apart, so that pairs can be chosen without the labels.
	Visits   int     `json:"visits"`
	Outcomes float64 `json:"outcomes"`
	Labels   float64 `json:"labels"`
}

// ValueTree is PRO-Step's tree of partial solutions to one problem. Node 0 is the root, which has no step.
type ValueTree[S any] struct {
	Nodes      []ValueNode[S] `json:"nodes"`
	Iterations int            `json:"iterations"`
}

// NewValueTree has only a root.
func NewValueTree[S any]() *ValueTree[S] {
	return &ValueTree[S]{Nodes: []ValueNode[S]{{Parent: NoParent}}}
}

// Path lists the steps that lead to a node, its own included.
func (t *ValueTree[S]) Path(node int) (steps []S) {
	for ; node > 0; node = t.Nodes[node].Parent {
		steps = append(steps, t.Nodes[node].Step)
	}
	slices.Reverse(steps)
	return steps
}

func (t *ValueTree[S]) children(parent int) (children []int) {
	for i, node := range t.Nodes {
		if node.Parent == parent {
			children = append(children, i)
		}
	}
	return children
}

func (n ValueNode[S]) meanQ() float64 { return (n.Outcomes + n.Labels) / float64(n.Visits) }

// ValueSearch grows value trees. It makes training data, so unlike the other searches it is told how
// good each answer is.
type ValueSearch[S any] struct {
	// Expand generates each move's distinct next steps, with their Ended, F1 and Label. All of a node's
	// children come at once, because they share its prefix.
	Expand func(ctx context.Context, moves []Move) ([][]ValueNode[S], error)

	Iterations, Depth int
	C, Decay          float64
}

// Grow expands one node of every unfinished tree, all in one batch, and counts them.
func (v ValueSearch[S]) Grow(ctx context.Context, trees []*ValueTree[S]) (grown int, err error) {
	var moves []Move
	for problem, tree := range trees {
		for tree.Iterations < v.Iterations {
			tree.Iterations++
			leaf := v.descend(tree)
			if !tree.Nodes[leaf].Ended {
				moves = append(moves, Move{problem, leaf})
				break
			}
			v.backUp(tree, leaf) // or it would be selected for ever
		}
	}
	if moves == nil {
		return 0, nil
	}
	expansions, err := v.Expand(ctx, moves)
	if err != nil {
		return 0, err
	}
	for i, move := range moves {
		tree := trees[move.Problem]
		tree.Nodes[move.Parent].Ended = len(expansions[i]) == 0 // a dead end, worth nothing
		for _, child := range expansions[i] {
			child.Parent = move.Parent
			if len(tree.Path(move.Parent))+1 >= v.Depth {
				child.Ended = true
			}
			tree.Nodes = append(tree.Nodes, child)
			v.backUp(tree, len(tree.Nodes)-1)
		}
	}
	return len(moves), nil
}

// descend follows the highest mean Q + c·√(ln N(parent) / N) to a node without children.
func (v ValueSearch[S]) descend(t *ValueTree[S]) (node int) {
	for children := t.children(0); children != nil; children = t.children(node) {
		ucb := func(i int) float64 {
			return t.Nodes[i].meanQ() + v.C*math.Sqrt(math.Log(float64(t.Nodes[node].Visits))/float64(t.Nodes[i].Visits))
		}
		node = slices.MaxFunc(children, func(a, b int) int { return cmp.Compare(ucb(a), ucb(b)) })
	}
	return node
}

// backUp gives a node and all above it a visit, and its F1 if it has ended or else its label, times decayᵈ.
func (v ValueSearch[S]) backUp(t *ValueTree[S], leaf int) {
	discount := math.Pow(v.Decay, float64(len(t.Path(leaf))))
	for i := leaf; i != NoParent; i = t.Nodes[i].Parent {
		t.Nodes[i].Visits++
		if t.Nodes[leaf].Ended {
			t.Nodes[i].Outcomes += discount * t.Nodes[leaf].F1
		} else {
			t.Nodes[i].Labels += discount * t.Nodes[leaf].Label
		}
	}
}

// MeanF1 is a node's own if it has ended, and else its children's, weighted by their visits.
func (t *ValueTree[S]) MeanF1(node int) float64 {
	sum := t.Nodes[node].F1
	visits := 0
	for _, child := range t.children(node) {
		sum += float64(t.Nodes[child].Visits) * t.MeanF1(child)
		visits += t.Nodes[child].Visits
	}
	return sum / float64(max(1, visits))
}

// Pairing says which siblings make a pair.
type Pairing struct {
	LabelWeight float64 // in V = mean Q + weight · label. 0 also takes the labels out of Q, leaving outcomes alone
	Margin      float64 // by which V must differ
	LeastF1     float64 // of the chosen side
	Lead        float64 // of its F1 over the other's
}

// Siblings is a better and a worse next step.
type Siblings struct{ Chosen, Rejected int }

// Value is V = mean Q + labelWeight · label, by which siblings are compared.
func (t *ValueTree[S]) Value(node int, labelWeight float64) float64 {
	n := t.Nodes[node]
	if labelWeight == 0 {
		n.Labels = 0
	}
	return n.meanQ() + labelWeight*n.Label
}

// Pairs lists the siblings that pass the margin and the outcome filter.
func (t *ValueTree[S]) Pairs(p Pairing) (pairs []Siblings) {
	const rounding = 1e-9
	for parent := range t.Nodes {
		children := t.children(parent)
		for _, a := range children {
			for _, b := range children {
				f1 := t.MeanF1(a) + rounding
				margin := t.Value(a, p.LabelWeight) - t.Value(b, p.LabelWeight)
				if margin > p.Margin && f1 >= p.LeastF1 && f1-t.MeanF1(b) >= p.Lead {
					pairs = append(pairs, Siblings{a, b})
				}
			}
		}
	}
	return pairs
}
