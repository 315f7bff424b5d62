package data

import "slices"

// Tree holds rows of token ids with every shared prefix stored once. Nodes are in depth-first
// order, so node j is an ancestor of node i, or i itself, exactly when j ≤ i < Ends[j].
// Rows with different first tokens make it a forest.
type Tree struct {
	Tokens []int32
	Depths []int32   // a node's position in its rows
	Ends   []int32   // one past a node's last descendant
	Paths  [][]int32 // Paths[r][t] is the node of row r's token t
}

// NewTree merges rows into a tree.
func NewTree(rows [][]int32) Tree {
	tree := Tree{Paths: make([][]int32, len(rows))}
	order := make([]int, len(rows))
	for r := range order {
		order[r] = r
	}
	// Sorted rows are the leaves in depth-first order: each shares most with the one before it.
	slices.SortStableFunc(order, func(a, b int) int { return slices.Compare(rows[a], rows[b]) })
	var previous, previousPath []int32
	for _, r := range order {
		shared := SharedLength(previous, rows[r])
		path := append(make([]int32, 0, len(rows[r])), previousPath[:shared]...)
		for depth := shared; depth < len(rows[r]); depth++ {
			path = append(path, int32(len(tree.Tokens)))
			tree.Tokens = append(tree.Tokens, rows[r][depth])
			tree.Depths = append(tree.Depths, int32(depth))
			tree.Ends = append(tree.Ends, 0)
		}
		for _, node := range path {
			tree.Ends[node] = int32(len(tree.Tokens))
		}
		tree.Paths[r] = path
		previous = rows[r]
		previousPath = path
	}
	return tree
}

// Parents gives each node's parent, or −1 for a root.
func (t Tree) Parents() []int32 {
	parents := make([]int32, len(t.Depths))
	path := []int32{-1}
	for node, depth := range t.Depths {
		parents[node] = path[depth]
		path = append(path[:depth+1], int32(node))
	}
	return parents
}

// treeSize is the number of nodes in the rows' tree. It reorders rows.
func treeSize(rows [][]int32) (size int) {
	slices.SortFunc(rows, slices.Compare)
	var previous []int32
	for _, row := range rows {
		size += len(row) - SharedLength(previous, row)
		previous = row
	}
	return size
}

// SharedLength counts the ids that two rows start with alike.
func SharedLength(a, b []int32) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
