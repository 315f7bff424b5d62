package loss

import . "github.com/gomlx/gomlx/pkg/core/graph"

// Preference is a loss on pairs of a chosen and a rejected response: one choice of --loss.
type Preference struct {
	Name string
	Help string // a phrase for --help

	// Value gives one loss for each pair. The trainer differentiates it.
	Value func(chosen, rejected Response, beta float64) *Node

	ReferenceFree  bool // Value never reads Response.Reference, so no reference pass is needed
	LabelSmoothing bool // it is a logistic loss, to which Smoothed applies
	SingleStep     bool // a side is one step, with no end token
	WeightsSteps   bool // the gradient is FullStep's, so pairs need step rewards; Value is only reported
}

// Preferences lists the built-in preference losses. The first is the default.
func Preferences() []Preference {
	return []Preference{
		{Name: "dpo", Help: "direct preference optimization", Value: DPO, LabelSmoothing: true},
		{Name: "step", Help: "Step-DPO, on single steps", Value: DPO, LabelSmoothing: true, SingleStep: true},
		{Name: "full-step", Help: "Full-Step-DPO, which weights steps by their rewards", Value: DPO, WeightsSteps: true},
		{Name: "ipo", Help: "IPO, as in TRL", Value: IPO},
		{Name: "hinge", Help: "the hinge loss, as in TRL", Value: Hinge},
		{Name: "sigmoid-norm", Help: "length-normalised DPO", Value: NormalizedDPO, LabelSmoothing: true},
	}
}
