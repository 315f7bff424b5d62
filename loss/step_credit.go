package loss

// Advantages that tell a solution's steps apart, from nothing but outcomes.

import (
	"fmt"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
)

// LeaveOneOut subtracts from each of two or more values the mean of the others.
func LeaveOneOut(values []float64) []float64 {
	sum := stats.Sum(values)
	others := float64(len(values) - 1)
	return lists.Map(values, func(value float64) float64 { return value - (sum-value)/others })
}

// ProcessAdvantages is PRIME's term for a group's token rewards. A token's baseline is the other samples' mean
// token reward, and its advantage the discounted sum of what is left, from that token on.
func ProcessAdvantages(rewards [][]float64, discount float64) (advantages [][]float64) {
	means := lists.Map(rewards, stats.Mean)
	for i, aboveOthers := range LeaveOneOut(means) {
		baseline := means[i] - aboveOthers
		centred := lists.Map(rewards[i], func(reward float64) float64 { return reward - baseline })
		rewardsToGo, _ := GAE(centred, make([]float64, len(centred)), discount, 1)
		advantages = append(advantages, rewardsToGo)
	}
	return advantages
}

// ScaleToUnit divides the numbers of all the lists by the largest magnitude among them, unless that is 0.
func ScaleToUnit(lists [][]float64) {
	largest := 0.0
	for _, value := range slices.Concat(lists...) {
		largest = max(largest, math.Abs(value))
	}
	if largest == 0 {
		return
	}
	for _, list := range lists {
		for i := range list {
			list[i] /= largest
		}
	}
}

// TreeAdvantages takes a problem's solutions as the leaves of a tree, which forks where their steps first differ.
// A node's value V is the mean reward of the leaves below it. The tokens between two forks have the advantage
//
//	V(after them) − V(before them)
//
// Tokens that several rows share were sampled once, so only the first of those rows is credited for them.
func TreeAdvantages(rows []data.Sequence, rewards []float64) [][]float64 {
	tree := stepTree{rows: rows, rewards: rewards}
	all := make([]int, len(rows))
	for i, row := range rows {
		all[i] = i
		tree.advantages = append(tree.advantages, make([]float64, len(row.IDs)-row.Start))
	}
	tree.credit(all, 0, 0)
	return tree.advantages
}

type stepTree struct {
	rows       []data.Sequence
	rewards    []float64
	advantages [][]float64
}

// credit goes on from a node, whose leaves share their steps before this one. Advantage is that of the way to it.
func (t stepTree) credit(leaves []int, step int, advantage float64) {
	children := lists.GroupBy(leaves, func(leaf int) string {
		from, to := t.span(leaf, step)
		return fmt.Sprint(step < len(t.rows[leaf].StepEnds), t.rows[leaf].IDs[from:to])
	})
	for _, child := range children {
		first := child[0]
		row := t.rows[first]
		if step >= len(row.StepEnds) {
			continue
		}
		if len(children) > 1 {
			advantage = t.value(child) - t.value(leaves)
		}
		from, to := t.span(first, step)
		for token := from; token < to; token++ {
			t.advantages[first][token-row.Start] = advantage
		}
		t.credit(child, step+1, advantage)
	}
}

// span is where a leaf's step lies in its ids. It is empty past the last step.
func (t stepTree) span(leaf, step int) (from, to int) {
	row := t.rows[leaf]
	switch {
	case step >= len(row.StepEnds):
		return 0, 0
	case step == 0:
		return row.Start, row.StepEnds[0]
	}
	return row.StepEnds[step-1], row.StepEnds[step]
}

func (t stepTree) value(leaves []int) float64 {
	return stats.Mean(lists.Map(leaves, func(leaf int) float64 { return t.rewards[leaf] }))
}
