package solve

import (
	"fmt"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stored"
	"fullstep/search"
)

const treeFormat = 1

type savedTree struct {
	Format int `json:"format"`
	*search.Tree
}

// ParseTree reads the tree in a row of a Solver that Traces.
func ParseTree(row data.Row) (*search.Tree, error) {
	const column = stored.TreeColumn
	if !row.Has(column) {
		return nil, row.Errorf(`there is no %q; name a file that solve or eval wrote with --trace`, column)
	}
	saved := savedTree{Tree: new(search.Tree)}
	if err := row.Get(column, &saved); err != nil {
		return nil, err
	}
	if err := checkpoints.CheckFormat(fmt.Sprintf("%s: %q", row.Place(), column), saved.Format, treeFormat); err != nil {
		return nil, err
	}
	for i, node := range saved.Nodes {
		if node.Parent < search.NoParent || node.Parent >= i {
			return nil, row.Errorf("node %d has the parent %d, which is no earlier node; trace the search again", i, node.Parent)
		}
	}
	for _, c := range saved.Comparisons {
		if min(c.First, c.Second) < 0 || max(c.First, c.Second) >= len(saved.Nodes) {
			return nil, row.Errorf("nodes %d and %d are compared, and there are %d; trace the search again", c.First, c.Second, len(saved.Nodes))
		}
	}
	return saved.Tree, nil
}

// RankedSolutions lists a tree's different solutions, best first.
func RankedSolutions(tree *search.Tree) []string {
	return lists.Map(tree.Ranked(), func(node int) string { return tree.Nodes[node].Solution })
}
