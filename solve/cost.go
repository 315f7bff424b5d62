package solve

import (
	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/stored"
	"fullstep/search"
)

// Cost is the "search" column of a solved problem's row: how its solution was found.
type Cost struct {
	Score     *float64  `json:"score,omitempty"`
	Truncated int       `json:"cut_off"`
	Tokens    *int      `json:"tokens"` // generated; null if the candidates' file does not say
	Tree      *TreeCost `json:"tree,omitempty"`

	// Only in an evaluation.
	AnyRight bool           `json:"any_right,omitempty"` // of the solutions that it selected from
	Curve    []SelectionAtN `json:"curve,omitempty"`
}

// TreeCost describes one tree, or the sum of several.
type TreeCost struct {
	Nodes       int `json:"nodes"`
	Failed      int `json:"failed_nodes"`
	Comparisons int `json:"comparisons"` // each in both orders
	ReadTokens  int `json:"read_tokens"`
	Summarized  int `json:"summarized,omitempty"`

	// Only in an evaluation: rewrites that made a wrong solution right, and a right one wrong.
	Mended int `json:"mended,omitempty"`
	Broken int `json:"broken,omitempty"`
}

// countRewrites takes a verified sample for each node.
func (c *TreeCost) countRewrites(tree *search.Tree, samples []data.Sample) {
	for i, node := range tree.Nodes {
		switch {
		case node.Parent == search.NoParent:
		case samples[i].Correct() && !samples[node.Parent].Correct():
			c.Mended++
		case !samples[i].Correct() && samples[node.Parent].Correct():
			c.Broken++
		}
	}
}

func costOf(samples []data.Sample) Cost {
	cost := Cost{Tokens: new(0)}
	for _, sample := range samples {
		if sample.Tokens == nil {
			cost.Tokens = nil
		} else {
			cost.Tokens = addKnown(cost.Tokens, &sample.Tokens.Count)
		}
		if !sample.Response.Finished {
			cost.Truncated++
		}
	}
	return cost
}

// addKnown is nil if either count is.
func addKnown(a, b *int) *int {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

func parseCosts(rows []data.Row) ([]Cost, error) {
	return lists.MapErr(rows, func(row data.Row) (cost Cost, err error) {
		err = row.Get(stored.SearchColumn, &cost)
		return cost, err
	})
}

// TotalCost adds up the truncated solutions, the tokens and the trees of solved problems' rows.
func TotalCost(rows []data.Row) (Cost, error) {
	costs, err := parseCosts(rows)
	return addCosts(costs), err
}

func addCosts(costs []Cost) Cost {
	total := Cost{Tokens: new(0)}
	for _, cost := range costs {
		total.Truncated += cost.Truncated
		total.Tokens = addKnown(total.Tokens, cost.Tokens)
		if cost.Tree == nil {
			continue
		}
		if total.Tree == nil {
			total.Tree = new(TreeCost)
		}
		total.Tree.Nodes += cost.Tree.Nodes
		total.Tree.Failed += cost.Tree.Failed
		total.Tree.Comparisons += cost.Tree.Comparisons
		total.Tree.ReadTokens += cost.Tree.ReadTokens
		total.Tree.Summarized += cost.Tree.Summarized
		total.Tree.Mended += cost.Tree.Mended
		total.Tree.Broken += cost.Tree.Broken
	}
	return total
}

// WarnOfFailures says how many of the rows' solutions could not be ranked, and how many summaries failed.
func (s *Solver) WarnOfFailures(rows []data.Row) error {
	total, err := TotalCost(rows)
	if err != nil || total.Tree == nil {
		return err
	}
	if total.Tree.Failed > 0 {
		progress.Warnf("%d of %d solutions were empty, truncated at --max-new-tokens or too long for the reward model, and were not ranked; --trace shows which",
			total.Tree.Failed, total.Tree.Nodes)
	}
	if failed := len(rows) - total.Tree.Summarized; s.Config.Refining.Summarize && failed > 0 {
		progress.Warnf("%d of %d summaries gave no answer, and the top-ranked solution is used", failed, len(rows))
	}
	return nil
}
