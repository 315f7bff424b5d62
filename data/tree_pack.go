package data

import (
	"encoding/binary"
	"slices"
)

// Example is the rows that one term of a loss needs together: a solution, or the two sides of a pair.
type Example []Sequence

// Size is the number of nodes in its tree.
func (e Example) Size() int { return sizeAsTree([]Example{e}, []int{0}) }

// GroupByPrompt lists the examples' indexes by prompt or Group, in order of first appearance.
func GroupByPrompt(examples []Example) (groups [][]int) {
	groupOf := map[string]int{}
	for i, example := range examples {
		prompt := []byte(example[0].Group)
		if example[0].Group == "" {
			for _, id := range example[0].IDs[:example[0].Start] {
				prompt = binary.AppendUvarint(prompt, uint64(id))
			}
		}
		group, seen := groupOf[string(prompt)]
		if !seen {
			group = len(groups)
			groupOf[string(prompt)] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], i)
	}
	return groups
}

// A piece is examples that are placed together.
type piece struct {
	members []int // indexes of examples
	size    int   // nodes in their tree
}

// Pack divides the examples' indexes into micro-batches whose trees have at most budget nodes.
// A prompt's examples stay together if they fit; if not they part, and the prompt is repeated.
// An example larger than the budget gets a micro-batch to itself.
func Pack(examples []Example, budget int) [][]int {
	size := func(members ...[]int) int { return sizeAsTree(examples, slices.Concat(members...)) }
	var pieces []piece
	for _, group := range GroupByPrompt(examples) {
		for len(group) > 0 {
			n := 1
			for n < len(group) && size(group[:n+1]) <= budget {
				n++
			}
			pieces = append(pieces, piece{group[:n], size(group[:n])})
			group = group[n:]
		}
	}

	// First fit, largest piece first. Looking back only so far keeps the work linear.
	const lookBack = 16
	slices.SortStableFunc(pieces, func(a, b piece) int { return b.size - a.size })
	var batches [][]int
	for _, piece := range pieces {
		open := batches[max(0, len(batches)-lookBack):]
		fit := slices.IndexFunc(open, func(batch []int) bool { return size(batch, piece.members) <= budget })
		if fit >= 0 {
			open[fit] = append(open[fit], piece.members...)
		} else {
			batches = append(batches, slices.Clone(piece.members))
		}
	}
	return batches
}
