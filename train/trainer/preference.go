package trainer

import (
	"fmt"
	"math"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/train/loop"
)

// Preference chooses a loss on pairs. Its defaults are plain DPO, and a recipe sets its own.
type Preference struct {
	Loss           string  `choices:"loss" default:"${loss=dpo}" help:"The preference loss."`
	LabelSmoothing float64 `min:"0" max:"0.5" default:"0" help:"The share of pairs taken to be the wrong way round."`
	Beta           float64 `above:"0" default:"${beta=0.1}" help:"How strongly the loss holds the policy to the reference."`
	Gamma          float64 `min:"0" default:"${gamma=0.5}" help:"How sharply full-step's weights follow the rewards; 0 is DPO."`
	StepWeights    string  `enum:"auto,scaled,softmax,released,drop" default:"${weights=scaled}" help:"How full-step turns rewards into weights: softmax is the paper's; scaled makes their mean 1; released is the authors' code; drop blames the wrong solution's steps by how far each lowers the reward. auto is the recipe's choice, or else scaled."`
	NLLWeight      float64 `name:"nll-weight" min:"0" default:"${nll=0}" help:"Add this many times the chosen side's mean negative log-likelihood."`

	Custom *loss.Preference `kong:"-"` // outranks Loss
}

// Variant is the chosen loss. If Check fails, it is the zero value.
func (p Preference) Variant() loss.Preference {
	variant, _ := p.find()
	return variant
}

func (p Preference) find() (loss.Preference, error) {
	if p.Custom != nil {
		return *p.Custom, nil
	}
	return settings.Find("loss", p.Loss, loss.Preferences(), func(l loss.Preference) string { return l.Name })
}

// Resolved names any Custom loss in Loss, which is what a run's folder records.
func (p Preference) Resolved() Preference {
	if p.Custom != nil {
		p.Loss = p.Custom.Name
	}
	return p
}

func (p Preference) weighting() loss.Weighting {
	if p.StepWeights == "auto" {
		return loss.Scaled
	}
	return loss.Weighting(p.StepWeights)
}

// Check refuses settings that do not go together.
func (p Preference) Check() error {
	variant, err := p.find()
	switch {
	case err != nil:
		return err
	case variant.Name == "" || variant.Value == nil:
		return input.Errorf("the loss %q lacks a Name or a Value; set both", variant.Name)
	case p.LabelSmoothing > 0 && !variant.LabelSmoothing:
		return input.Errorf("--label-smoothing is for logistic losses such as --loss dpo, step and sigmoid-norm; leave it out, or use one of those")
	}
	return nil
}

// Objective is the loss for the optimizer's loop.
func (p Preference) Objective() loop.Objective {
	objective := loop.Preference{Beta: p.Beta, NLLWeight: p.NLLWeight, Variant: p.Loss, LabelSmoothing: p.LabelSmoothing, Custom: p.Custom}
	if p.Variant().WeightsSteps {
		objective.Weighting = p.weighting()
	}
	return objective.Objective()
}

// Example makes a pair's example, with its steps' weights if the loss has any. Rows is the chosen side and
// then the rejected one.
func (p Preference) Example(rows data.Example, chosenRewards, rejectedRewards []float64, place string) loop.Example {
	example := loop.NewExample(rows, place)
	if p.Variant().WeightsSteps {
		example.Targets[0].Weights, example.Targets[1].Weights = p.weighting().PairTokens(rows, chosenRewards, rejectedRewards, p.Gamma)
	}
	return example
}

// WeightSpread says how far Full-Step-DPO's weights are from plain DPO's, which are all 1. It is the standard
// deviation within a response, averaged over the responses. Concern says if they are flat by accident, or is "".
func (p Preference) WeightSpread(pairs []data.Pair) (spread float64, concern string) {
	return p.spreadOf(p.deviations(pairs))
}

func (p Preference) deviations(pairs []data.Pair) (deviations []float64) {
	for _, pair := range pairs {
		chosen, rejected := p.weighting().PairSteps(pair.ChosenRewards, pair.RejectedRewards, p.Gamma)
		deviations = append(deviations, distanceFromOne(chosen), distanceFromOne(rejected))
	}
	return deviations
}

func (p Preference) spreadOf(deviations []float64) (spread float64, concern string) {
	const trivial = 0.02
	spread = stats.Mean(deviations)
	if spread >= trivial || p.Gamma == 0 || p.weighting() == loss.Drop {
		return spread, ""
	}
	return spread, fmt.Sprintf("the steps' weights hardly vary (1 ± %.3f), so this is plain DPO in effect. Raise --gamma, "+
		"or score out of fold (--folds) if the reward model has memorised its samples", spread)
}

// distanceFromOne is the root mean square of the weights less 1.
func distanceFromOne(weights []float64) float64 {
	squares := make([]float64, len(weights))
	for i, weight := range weights {
		squares[i] = (weight - 1) * (weight - 1)
	}
	return math.Sqrt(stats.Mean(squares))
}
