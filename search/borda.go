package search

import (
	"cmp"
	"math"
	"slices"

	"fullstep/internal/stats"
)

// Borda is the Enhanced Borda Count of LLaMA-Berry (arXiv 2410.02884). chances[i][j] is the
// probability that i beats j, or NaN if they were never compared. It gives each one's rank from 1.
//
// A solution wins against all that it reaches by a chain of comparisons. One cycle ties everyone in
// it, so equal counts go to the higher sum of probabilities, and what is still equal shares a rank.
func Borda(chances [][]float64) (ranks []int) {
	n := len(chances)
	reaches := make([][]bool, n)
	for i := range n {
		for j := range n {
			reaches[i] = append(reaches[i], i == j || chances[i][j] >= 0.5)
		}
	}
	for via := range n { // the transitive closure, by Floyd and Warshall
		for i := range n {
			if !reaches[i][via] {
				continue
			}
			for j := range n {
				reaches[i][j] = reaches[i][j] || reaches[via][j]
			}
		}
	}
	wins := make([]int, n)
	sums := make([]float64, n)
	for i := range n {
		var margins []float64
		for j, chance := range chances[i] {
			if reaches[i][j] {
				wins[i]++
			}
			if i != j && !math.IsNaN(chance) {
				margins = append(margins, chance-0.5)
			}
		}
		slices.Sort(margins) // so that rounding does not depend on the solutions' order
		sums[i] = stats.Sum(margins)
	}
	ranks = slices.Repeat([]int{1}, n)
	for i := range n {
		for j := range n {
			if cmp.Or(wins[j]-wins[i], cmp.Compare(sums[j], sums[i])) > 0 {
				ranks[i]++
			}
		}
	}
	return ranks
}
