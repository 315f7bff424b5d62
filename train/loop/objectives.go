package loop

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/loss"
)

// SFT is the negative log-likelihood, averaged over the batch's trained tokens.
func SFT() Objective {
	return Objective{
		Name:    device.Name{Program: "sft"},
		Size:    trainedTokens,
		Metrics: []string{"loss"},
		Graph: func(rows []Row) (*Node, []*Node) {
			nll := loss.SFT(rows[0].Response)
			return nll, []*Node{nll}
		},
	}
}

func trainedTokens(e data.Example) int { return len(e[0].IDs) - e[0].Start }

// StepLabels is the cross-entropy of a reward model's step logits, averaged over the batch's steps.
func StepLabels() Objective {
	return Objective{
		Name:    device.Name{Program: "prm"},
		Size:    func(e data.Example) int { return len(e[0].StepEnds) },
		Metrics: []string{"loss", "accuracy"},
		Graph: func(rows []Row) (*Node, []*Node) {
			row := rows[0]
			entropy := loss.StepCrossEntropy(row.StepLogits, row.Labels, row.StepMask)
			agrees := isPositive(Mul(row.StepLogits, AddScalar(row.Labels, -0.5)))
			return entropy, []*Node{entropy, ReduceSum(Mul(agrees, row.StepMask), 1)}
		},
	}
}

// ImplicitReward is the cross-entropy of an implicit reward model, averaged over the batch's solutions.
func ImplicitReward(beta float64) Objective {
	return Objective{
		Name:    device.Name{Program: "implicit_reward", Settings: beta},
		Size:    func(data.Example) int { return 1 },
		Metrics: []string{"loss", "accuracy"},
		Graph: func(rows []Row) (*Node, []*Node) {
			row := rows[0]
			outcome := ReduceSum(row.Labels, 1) // all but the first are padding
			entropy := loss.ImplicitCrossEntropy(row.Response, outcome, beta)
			return entropy, []*Node{entropy, isPositive(Mul(row.LogRatio(), AddScalar(outcome, -0.5)))}
		},
	}
}

// Preference describes a loss on pairs, whose rows are the chosen response and then the rejected one.
type Preference struct {
	Beta      float64
	NLLWeight float64        // of the chosen side's mean negative log-likelihood
	Weighting loss.Weighting // how Targets.Weights were made; empty for plain DPO, which has none

	Variant        string // the name of one of loss.Preferences; anything else is DPO
	LabelSmoothing float64

	Custom *loss.Preference // outranks Variant
}

// Objective averages the loss over the batch's pairs, and reports it under TRL's names.
func (p Preference) Objective() Objective {
	return Objective{
		Name: device.Name{Program: "preference", Settings: p},
		Size: func(data.Example) int { return 1 },
		Metrics: []string{"loss", "nll_loss", "rewards/chosen", "rewards/rejected", "rewards/margins", "rewards/accuracies",
			"logps/chosen", "logps/rejected"},
		Graph: p.graph,
	}
}

func (p Preference) variant() loss.Preference {
	if p.Custom != nil {
		return *p.Custom
	}
	builtIn := loss.Preferences()
	for _, variant := range builtIn {
		if variant.Name == p.Variant {
			return variant
		}
	}
	return builtIn[0]
}

// unweighted is the loss without steps' weights.
func (p Preference) unweighted(chosen, rejected loss.Response) *Node {
	variant := p.variant()
	if variant.LabelSmoothing {
		return loss.Smoothed(variant.Value, chosen, rejected, p.Beta, p.LabelSmoothing)
	}
	return variant.Value(chosen, rejected, p.Beta)
}

func (p Preference) graph(rows []Row) (*Node, []*Node) {
	chosen, rejected := rows[0].Response, rows[1].Response
	reported := p.unweighted(chosen, rejected)
	nll := loss.MeanNLL(chosen)
	minimised := reported
	switch p.Weighting {
	case loss.Scaled, loss.Unscaled, loss.Drop:
		minimised = loss.FullStep(chosen, rejected, p.Beta)
	case loss.Released:
		minimised = loss.FullStepReleased(chosen, rejected, p.Beta)
	}
	nllTerm := MulScalar(nll, p.NLLWeight)
	chosenReward := MulScalar(chosen.LogRatio(), p.Beta)
	rejectedReward := MulScalar(rejected.LogRatio(), p.Beta)
	margin := Sub(chosenReward, rejectedReward)
	return Add(minimised, nllTerm), []*Node{Add(reported, nllTerm), nll, chosenReward, rejectedReward, margin, isPositive(margin),
		Neg(loss.SFT(chosen)), Neg(loss.SFT(rejected))}
}

func isPositive(x *Node) *Node { return ConvertDType(GreaterThan(x, ZerosLike(x)), x.DType()) }
