package search_test

import (
	"fmt"

	"fullstep/search"
)

// Four samples of one problem, of which the commonest answer is not the one that the reward model trusts.
func ExamplePool() {
	answers := []string{"12", "12", "15", ""} // the last has no answer, and abstains
	stepRewards := [][]float64{{0.9, 0.2}, {0.8, 0.3}, {0.9, 0.8}, {0.9}}
	var scores []float64
	for _, rewards := range stepRewards {
		scores = append(scores, search.Min.Score(rewards))
	}

	pool := search.NewPool(answers, scores, func(a, b string) bool { return a == b })
	fmt.Println("majority vote:", answers[pool.Vote()])
	fmt.Println("weighted vote:", answers[pool.WeightedVote()])
	fmt.Println("best-of-N:", answers[pool.Best()])
	// Output:
	// majority vote: 12
	// weighted vote: 15
	// best-of-N: 15
}

func ExampleBorda() {
	// Entry [i][j] is the probability that solution i beats solution j.
	fmt.Println(search.Borda([][]float64{
		{0.5, 0.2, 0.7},
		{0.8, 0.5, 0.9},
		{0.3, 0.1, 0.5},
	}))
	// Output: [2 1 3]
}
