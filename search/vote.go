// Package search chooses among a model's solutions, and searches for better ones. It sees models
// only through small interfaces, and no search for an answer sees the gold one.
//
//   - A [Pool] selects among finished samples, by majority vote, weighted vote or best-of-N.
//     An [Aggregate] turns a solution's step rewards into its score.
//   - [Beam] is step-level beam search, guided by a process reward model.
//   - [Refinement] searches over whole solutions that rewrite each other: Self-Refine, or with a [Ranker], SR-MCTS.
//   - [ValueSearch] is the MCTS over steps from which PRO-Step takes its training pairs.
//
// Each search advances all its problems together, so that the models see large batches.
package search

import (
	"math"
	"slices"

	"fullstep/internal/stats"
)

// Aggregate makes a solution's score of its steps' rewards.
type Aggregate string

// The aggregates.
const (
	Min     Aggregate = "min"
	Product Aggregate = "product"
	Mean    Aggregate = "mean"
	Last    Aggregate = "last"
)

// Score is 0 for a solution without rewards: steps that were never read do not pass.
func (a Aggregate) Score(rewards []float64) float64 {
	switch {
	case len(rewards) == 0:
		return 0
	case a == Product:
		product := 1.0
		for _, reward := range rewards {
			product *= reward
		}
		return product
	case a == Mean:
		return stats.Mean(rewards)
	case a == Last:
		return rewards[len(rewards)-1]
	}
	return slices.Min(rewards)
}

// Pool is one problem's solutions; pool[:n] is the first n. Its methods return the index of the one
// that they select. Ties go to the first, and so does a pool in which no solution has an answer.
type Pool []ballot

type ballot struct {
	class int // the index of the first equal answer, or abstains
	score float64
}

const abstains = -1

// mostCompared keeps a vote among thousands of different answers from comparing every two.
const mostCompared = 256

// NewPool groups equal answers. An empty answer abstains. An answer joins an earlier one that is spelled
// the same, or else the first that it equals among the first 256 different ones.
func NewPool(answers []string, scores []float64, equal func(a, b string) bool) Pool {
	pool := make(Pool, len(answers))
	classOf := map[string]int{"": abstains}
	var firsts []int
	for i, answer := range answers {
		if _, seen := classOf[answer]; !seen {
			classOf[answer] = i
			if c := slices.IndexFunc(firsts, func(first int) bool { return equal(answers[first], answer) }); c >= 0 {
				classOf[answer] = firsts[c]
			} else if len(firsts) < mostCompared {
				firsts = append(firsts, i)
			}
		}
		pool[i] = ballot{classOf[answer], scores[i]}
	}
	return pool
}

// Vote selects the commonest answer, whatever the scores are.
func (p Pool) Vote() int { return p.heaviest(func(ballot) float64 { return 1 }) }

// Undecided is the fewest further votes that could settle a vote of up to most, or 0 if it is settled: when the
// leader cannot be caught, or is with the given confidence the commonest answer of all that could be sampled.
func (p Pool) Undecided(most int, confidence float64) (more int) {
	votes := make([]int, len(p)+2)
	for _, b := range p {
		if b.class != abstains {
			votes[b.class]++
		}
	}
	slices.SortFunc(votes, func(a, b int) int { return b - a })
	for ; len(p)+more < most; more++ {
		leader, runnerUp := votes[0]+more, votes[1]
		remaining := most - len(p) - more
		if leader-runnerUp > remaining || confidence < 1 && leads(leader, runnerUp) >= confidence {
			break
		}
	}
	return more
}

// leads is the chance that an answer with a votes is likelier than one with b, from a uniform prior:
// P(Beta(a+1, b+1) > ½), which is that of at most a heads in a+b+1 tosses.
func leads(a, b int) (chance float64) {
	tosses := float64(a + b + 1)
	logTerm := -tosses * math.Ln2
	for heads := range a + 1 {
		chance += math.Exp(logTerm)
		logTerm += math.Log((tosses - float64(heads)) / float64(heads+1))
	}
	return chance
}

// WeightedVote selects the best solution with the answer whose scores add up to the most.
func (p Pool) WeightedVote() int {
	class := p.heaviest(func(b ballot) float64 { return b.score })
	return p.highest(func(i int) (float64, bool) { return p[i].score, p[i].class == class })
}

// Best selects the solution with the highest score.
func (p Pool) Best() int {
	return p.highest(func(i int) (float64, bool) { return p[i].score, p[i].class != abstains })
}

func (p Pool) heaviest(weight func(ballot) float64) (class int) {
	totals := make([]float64, len(p))
	for _, b := range p {
		if b.class != abstains {
			totals[b.class] += weight(b)
		}
	}
	return p.highest(func(i int) (float64, bool) { return totals[i], p[i].class == i })
}

func (p Pool) highest(measure func(i int) (value float64, eligible bool)) (best int) {
	var most float64
	found := false
	for i := range p {
		if value, eligible := measure(i); eligible && (!found || value > most) {
			best, most = i, value
			found = true
		}
	}
	return best
}
