package prm

import (
	"fullstep/data"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/rag"
	"fullstep/search"
)

// StepPairing says which siblings of a value tree make a pair.
type StepPairing struct {
	LabelWeight float64 `min:"0" default:"0.3" help:"The weight of the reward model's label in a step's value; 0 gives outcome-only pairs."`
	Margin      float64 `min:"0" default:"0.01" help:"By how much two steps' values must differ."`
	LeastF1     float64 `name:"least-f1" min:"0" max:"1" default:"0.2" help:"The mean F1 that the chosen step must lead to."`
	Lead        float64 `name:"f1-lead" min:"0" max:"1" default:"0.2" help:"By how much the chosen step's F1 must pass the other's; 0 also pairs a grounded right answer with a lucky one."`
}

// DefaultStepPairing returns the command's defaults.
func DefaultStepPairing() StepPairing { return settings.Default[StepPairing]() }

// Rows gives Step-DPO's rows. Earlier steps and their documents are the prefix, and a step's own
// documents are left off, so neither is trained on.
func (p StepPairing) Rows(trees []rag.ValueTree) (rows []data.Row, counts PairCounts) {
	for _, tree := range trees {
		pairs := tree.Pairs(search.Pairing(p))
		for _, pair := range pairs {
			chosen, rejected := tree.Nodes[pair.Chosen], tree.Nodes[pair.Rejected]
			path := rag.Trajectory{Steps: tree.Path(chosen.Parent)}
			rows = append(rows, tree.Row.Without(stored.ValueTreeColumn).
				With("prompt", tree.Conversation).
				With("prefix", path.Before(len(path.Steps))).
				With("chosen", chosen.Step.Text).
				With("rejected", rejected.Step.Text).
				With("chosen_value", tree.Value(pair.Chosen, p.LabelWeight)).
				With("rejected_value", tree.Value(pair.Rejected, p.LabelWeight)))
		}
		counts.countProblem(len(pairs) > 0, len(tree.Nodes) > 0 && tree.MeanF1(0) > 0.5)
	}
	counts.Pairs = len(rows)
	return rows, counts
}
