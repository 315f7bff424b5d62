package data

import "slices"

// Deal divides the examples' indexes among workers, so that their trees are of about one size. A
// prompt's examples stay together unless they are more than a fair share. A share may be empty.
func Deal(examples []Example, workers int) (shares [][]int) {
	var pieces []piece
	total := 0
	for _, group := range GroupByPrompt(examples) {
		pieces = append(pieces, piece{group, sizeAsTree(examples, group)})
		total += pieces[len(pieces)-1].size
	}
	// Halve each piece until it is at most a fair share. The second halves get their turn later.
	for i := 0; i < len(pieces); i++ {
		for len(pieces[i].members) > 1 && pieces[i].size*workers > total {
			members := pieces[i].members
			first := members[:len(members)/2]
			second := members[len(members)/2:]
			pieces[i] = piece{first, sizeAsTree(examples, first)}
			pieces = append(pieces, piece{second, sizeAsTree(examples, second)})
		}
	}

	// Largest piece first, to whoever has least.
	slices.SortStableFunc(pieces, func(a, b piece) int { return b.size - a.size })
	shares = make([][]int, workers)
	loads := make([]int, workers)
	for _, p := range pieces {
		lightest := slices.Index(loads, slices.Min(loads))
		shares[lightest] = append(shares[lightest], p.members...)
		loads[lightest] += p.size
	}
	for _, share := range shares {
		slices.Sort(share)
	}
	return shares
}

func sizeAsTree(examples []Example, members []int) int {
	var rows [][]int32
	for _, i := range members {
		for _, row := range examples[i] {
			rows = append(rows, row.IDs)
		}
	}
	return treeSize(rows)
}
