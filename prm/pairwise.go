package prm

import (
	"math"
	"slices"
	"strings"

	"fullstep/internal/stats"
)

// Rated is a solution with a label for each step, or NaN for none. An outcome is every step's label.
type Rated struct {
	Steps  []string
	Labels []float64
}

// quality is the last step's label, and then the mean label. An unlabelled step before a labelled one counts as good.
func (r Rated) quality() []float64 {
	var labels []float64
	known := 0
	for i, label := range r.Labels {
		if math.IsNaN(label) {
			labels = append(labels, 1)
		} else {
			labels = append(labels, label)
			known = i + 1
		}
	}
	if known == 0 {
		return nil
	}
	return []float64{labels[known-1], stats.Mean(labels[:known])}
}

// SharedSteps counts the steps that two solutions start with alike.
func SharedSteps(a, b []string) (n int) {
	for n < min(len(a), len(b)) && strings.TrimSpace(a[n]) == strings.TrimSpace(b[n]) {
		n++
	}
	return n
}

// Comparisons pairs a problem's better solutions with its worse ones, for a pairwise reward model. If there are more
// than most, it keeps those with the longest shared prefix: they show the error most plainly, and differ least in style.
func Comparisons(solutions []Rated, most int) (pairs []Pair) {
	qualities := make([][]float64, len(solutions))
	var members []int
	seen := map[string]bool{}
	for i, solution := range solutions {
		text := strings.Join(solution.Steps, "")
		qualities[i] = solution.quality()
		if !seen[text] && qualities[i] != nil {
			members = append(members, i)
		}
		seen[text] = true
	}
	steps := func(i int) []string { return solutions[i].Steps }
	compare := func(a, b int) int { return slices.Compare(qualities[a], qualities[b]) }
	return latestToPart(members, steps, compare, most)
}

// BothOrders is a pairwise reward model's probability of "the first is better", with a solution first and then second.
type BothOrders struct{ AsFirst, AsSecond float64 }

// Chance is the probability that the solution is the better. The mean of both orders cancels position bias.
func (b BothOrders) Chance() float64 { return 0.5 + (b.AsFirst-b.AsSecond)/2 }

// PairwiseReport says how well a pairwise reward model orders pairs.
type PairwiseReport struct {
	Pairs    int            `json:"pairs"`
	Accuracy stats.Estimate `json:"accuracy"`           // with both orders averaged, as search uses it; a tie is a miss
	OneOrder float64        `json:"one_order_accuracy"` // of single verdicts
	Flips    stats.Estimate `json:"flip_rate"`          // the share of pairs whose winner changes with their order
}

// MeasurePairs takes the verdicts on the better solution of each pair.
func MeasurePairs(verdicts []BothOrders) PairwiseReport {
	var right, single, flips []bool
	for _, v := range verdicts {
		first, second := v.AsFirst >= 0.5, v.AsSecond < 0.5
		right = append(right, v.Chance() > 0.5)
		single = append(single, first, second)
		flips = append(flips, first != second)
	}
	return PairwiseReport{len(verdicts), stats.Share(right), stats.Share(single).Value, stats.Share(flips)}
}
