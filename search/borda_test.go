package search

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

// matrix fills in both orders of each comparison.
func matrix(n int, comparisons ...Comparison) [][]float64 {
	tree := Tree{Comparisons: comparisons}
	for i := range n {
		tree.Nodes = append(tree.Nodes, Node{Solution: string(rune('a' + i))})
	}
	return tree.Chances()
}

func TestRankingsWorkedByHand(t *testing.T) {
	for name, c := range map[string]struct {
		chances [][]float64
		ranks   []int
	}{
		"alone": {matrix(1), []int{1}},
		// 2 > 0 > 1 gives 2 two wins, though it never met 1 and has the lower sum.
		"a chain is closed": {matrix(3, Comparison{2, 0, 0.55}, Comparison{0, 1, 0.99}), []int{2, 3, 1}},
		// The sums are 0.9 + 0.3, 0.1 + 0.6 and 0.4 + 0.7.
		"a cycle goes by sums": {matrix(3, Comparison{0, 1, 0.9}, Comparison{1, 2, 0.6}, Comparison{2, 0, 0.7}), []int{1, 3, 2}},
		// 3 beats one member, and so the whole cycle. Without that the sums are 1.2, 0.7 and 1.1, and 0 loses 0.01.
		"above a cycle": {matrix(4, Comparison{0, 1, 0.9}, Comparison{1, 2, 0.6}, Comparison{2, 0, 0.7}, Comparison{3, 0, 0.51}), []int{2, 4, 3, 1}},
		"an even cycle": {matrix(3, Comparison{0, 1, 0.75}, Comparison{1, 2, 0.75}, Comparison{2, 0, 0.75}), []int{1, 1, 1}},
		// 0 and 1 tie, and 1 beats 2 the more surely.
		"a draw":      {matrix(3, Comparison{0, 1, 0.5}, Comparison{0, 2, 0.6}, Comparison{1, 2, 0.8}), []int{2, 1, 3}},
		"a full draw": {matrix(3, Comparison{0, 1, 0.5}, Comparison{0, 2, 0.8}, Comparison{1, 2, 0.8}), []int{1, 1, 3}},
	} {
		assert.Equal(t, c.ranks, Borda(c.chances), name)
	}
}

func TestAConsistentRewardModelGivesItsOwnOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		places := random.Perm(1 + random.IntN(16))
		var comparisons []Comparison
		for i := range places {
			for j := range i {
				comparisons = append(comparisons, Comparison{i, j, 0.5 + math.Copysign(0.01+0.49*random.Float64(), float64(places[j]-places[i]))})
			}
		}
		for i, rank := range Borda(matrix(len(places), comparisons...)) {
			assert.Equal(t, places[i]+1, rank)
		}
	}
}

func TestRelabellingSolutionsChangesNoRank(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		labels := random.Perm(1 + random.IntN(12))
		var plain, relabelled []Comparison
		for i := range labels {
			for j := range i {
				if chance := float64(random.IntN(14)) / 10; chance <= 1 { // with ties, equal sums and gaps
					plain = append(plain, Comparison{i, j, chance})
					relabelled = append(relabelled, Comparison{labels[i], labels[j], chance})
				}
			}
		}
		moved := Borda(matrix(len(labels), relabelled...))
		for i, rank := range Borda(matrix(len(labels), plain...)) {
			assert.Equal(t, rank, moved[labels[i]])
		}
	}
}
