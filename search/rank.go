package search

import (
	"context"
	"math"
	"slices"
)

// Entry is a solution to one of the problems.
type Entry struct {
	Problem  int
	Solution string
}

// Match is two solutions to one problem.
type Match struct {
	Problem       int
	First, Second string
}

// Ranker orders trees' nodes. Exactly one of Compare and Score is set. Neither is asked anything twice,
// and each is asked about all the problems at once.
type Ranker struct {
	// Compare gives the probability that each first solution beats its second, in whichever order they are shown.
	Compare func(ctx context.Context, matches []Match) ([]float64, error)
	Score   func(ctx context.Context, entries []Entry) ([]float64, error)

	// Insert places a solution by binary search, with log₂ n comparisons in place of n. Borda's closure fills
	// in the rest, but one wrong verdict is then never outvoted.
	Insert bool
}

// Rank scores or compares the trees' new nodes, and sets every valid node's Rank and Q.
func (r Ranker) Rank(ctx context.Context, trees []*Tree) error {
	evaluate := r.compare
	if r.Score != nil {
		evaluate = r.score
	}
	if err := evaluate(ctx, trees); err != nil {
		return err
	}
	for _, tree := range trees {
		tree.rank()
	}
	return nil
}

func (r Ranker) score(ctx context.Context, trees []*Tree) error {
	var entries []Entry
	var nodes []*Node
	for problem, tree := range trees {
		for _, i := range tree.originals() {
			if node := &tree.Nodes[i]; node.Score == nil {
				entries = append(entries, Entry{problem, node.Solution})
				nodes = append(nodes, node)
			}
		}
	}
	scores, err := r.Score(ctx, entries)
	for i := range scores {
		nodes[i].Score = &scores[i]
	}
	return err
}

func (r Ranker) compare(ctx context.Context, trees []*Tree) error {
	wanted := (*Tree).uncompared
	if r.Insert {
		wanted = (*Tree).nextInsertion
	}
	for {
		var matches []Match
		var asked []Comparison
		for problem, tree := range trees {
			for _, c := range wanted(tree) {
				matches = append(matches, Match{problem, tree.Nodes[c.First].Solution, tree.Nodes[c.Second].Solution})
				asked = append(asked, c)
			}
		}
		if matches == nil {
			return nil
		}
		chances, err := r.Compare(ctx, matches)
		if err != nil {
			return err
		}
		for i, c := range asked {
			c.Chance = chances[i]
			if math.IsNaN(c.Chance) {
				c.Chance = 0.5 // or it would be asked for ever
			}
			trees[matches[i].Problem].Comparisons = append(trees[matches[i].Problem].Comparisons, c)
		}
	}
}

func (t *Tree) uncompared() (wanted []Comparison) {
	chances := t.Chances()
	originals := t.originals()
	for n, i := range originals {
		for _, j := range originals[:n] {
			if math.IsNaN(chances[i][j]) {
				wanted = append(wanted, Comparison{First: i, Second: j})
			}
		}
	}
	return wanted
}

// nextInsertion replays a binary insertion sort, up to the first comparison that has not been made.
func (t *Tree) nextInsertion() []Comparison {
	chances := t.Chances()
	var order []int // best first
	for _, i := range t.originals() {
		low, high := 0, len(order)
		for low < high {
			switch middle := (low + high) / 2; {
			case math.IsNaN(chances[i][order[middle]]):
				return []Comparison{{First: i, Second: order[middle]}}
			case chances[i][order[middle]] > 0.5:
				high = middle
			default:
				low = middle + 1
			}
		}
		order = slices.Insert(order, low, i)
	}
	return nil
}
