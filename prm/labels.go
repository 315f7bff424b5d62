package prm

import (
	"slices"
	"strings"
)

// Solution is a graded solution whose steps are to be labelled.
type Solution struct {
	Problem string // equal for solutions to one problem, and for no others
	Steps   []string
	Correct bool
}

// Prefix is the first steps of a solution. It is never all of them.
type Prefix struct{ Solution, Steps int }

// Probe continues each prefix several times, and gives the share of continuations that end right.
type Probe func(prefixes []Prefix) (shares []float64, err error)

// OutcomeLabels gives every step its solution's outcome. No roll-outs are needed: a step that often
// leads to a right answer is labelled 1 more often, and the model learns that rate.
func OutcomeLabels(solutions []Solution) (labels [][]float64) {
	for _, solution := range solutions {
		outcome := 0.0
		if solution.Correct {
			outcome = 1
		}
		labels = append(labels, slices.Repeat([]float64{outcome}, len(solution.Steps)))
	}
	return labels
}

// RolloutLabels is Math-Shepherd's soft label: the share of a step's continuations that end right.
// The hard label is whether that is above 0. Nothing follows the last step, so it keeps the outcome.
func RolloutLabels(solutions []Solution, probe Probe) ([][]float64, error) {
	var prefixes []Prefix
	for s, solution := range solutions {
		for steps := 1; steps < len(solution.Steps); steps++ {
			prefixes = append(prefixes, Prefix{s, steps})
		}
	}
	shares, err := once(solutions, probe)(prefixes)
	labels := OutcomeLabels(solutions)
	for i, share := range shares {
		labels[prefixes[i].Solution][prefixes[i].Steps-1] = share
	}
	return labels, err
}

// BisectLabels finds each wrong solution's first error by binary search, as OmegaPRM does: if any
// continuation of a prefix ends right, the error comes later. Steps before it get 1, and the rest 0.
// That takes log₂ K probes for K steps, and none for a right solution.
func BisectLabels(solutions []Solution, probe Probe) ([][]float64, error) {
	probe = once(solutions, probe)
	labels := OutcomeLabels(solutions)
	good, bad := make([]int, len(solutions)), make([]int, len(solutions)) // the longest good prefix, and the shortest bad one
	for s, solution := range solutions {
		bad[s] = len(solution.Steps)
	}
	for {
		var middles []Prefix
		for s, solution := range solutions {
			if !solution.Correct && bad[s]-good[s] > 1 {
				middles = append(middles, Prefix{s, (good[s] + bad[s]) / 2})
			}
		}
		if middles == nil {
			return labels, nil
		}
		shares, err := probe(middles)
		if err != nil {
			return nil, err
		}
		for i, middle := range middles {
			if shares[i] == 0 {
				bad[middle.Solution] = middle.Steps
				continue
			}
			good[middle.Solution] = middle.Steps
			copy(labels[middle.Solution], slices.Repeat([]float64{1}, middle.Steps))
		}
	}
}

// once wraps a probe so that it never meets the same prefix twice.
func once(solutions []Solution, probe Probe) Probe {
	type key struct{ problem, text string }
	keyOf := func(p Prefix) key {
		return key{solutions[p.Solution].Problem, strings.Join(solutions[p.Solution].Steps[:p.Steps], "")}
	}
	known := map[key]float64{}
	return func(prefixes []Prefix) (shares []float64, err error) {
		var fresh []Prefix
		for _, prefix := range prefixes {
			if _, seen := known[keyOf(prefix)]; !seen {
				known[keyOf(prefix)] = 0 // set below; until then it keeps a repeat out of fresh
				fresh = append(fresh, prefix)
			}
		}
		found, err := probe(fresh)
		if err != nil {
			return nil, err
		}
		for i, prefix := range fresh {
			known[keyOf(prefix)] = found[i]
		}
		for _, prefix := range prefixes {
			shares = append(shares, known[keyOf(prefix)])
		}
		return shares, nil
	}
}
