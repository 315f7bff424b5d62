package stage

import (
	"context"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/internal/hub"
	"fullstep/internal/progress"
	"fullstep/internal/stats"
	"fullstep/loss"
	"fullstep/model"
	"fullstep/train/loop"
)

// DPO trains a policy on pairs.
type DPO struct {
	Trainer
	Preference
}

// Preference chooses the loss. Its defaults are plain DPO, and a recipe sets its own.
type Preference struct {
	Loss        string  `enum:"dpo,step,full-step" default:"${loss=dpo}" help:"dpo; step, which is DPO on one step with no end token; or full-step, which weights steps by their rewards."`
	Beta        float64 `above:"0" default:"${beta=0.1}" help:"How strongly the loss holds the policy to the reference."`
	Gamma       float64 `min:"0" default:"${gamma=0.5}" help:"How sharply full-step's weights follow the rewards; 0 is DPO."`
	StepWeights string  `enum:"scaled,softmax,released" default:"scaled" help:"full-step's weighting: ${enum}."`
	NLLWeight   float64 `name:"nll-weight" min:"0" default:"${nll=0}" help:"Adds this many times the chosen side's mean negative log-likelihood."`
}

var dpoDefaults = defaults{
	lora:       Schedule{LR: 5e-5, BatchSize: 16},
	allWeights: Schedule{LR: 1e-6, BatchSize: 16},
}

// Run trains, and leaves the model in Out/final.
func (s DPO) Run(ctx context.Context, machine *Machine) error {
	pairs, digest, err := readAs(s.Input, s.parse)
	if err != nil {
		return err
	}
	source, err := s.locate(ctx, hub.WithWeights)
	if err != nil {
		return err
	}
	if err := s.resolve(source, dpoDefaults); err != nil {
		return err
	}
	preference := loop.Preference{Beta: s.Beta, NLLWeight: s.NLLWeight}
	if s.Loss == "full-step" {
		preference.Weighting = loss.Weighting(s.StepWeights)
		reportSpread(pairs, s.Gamma)
	}

	// The released weighting needs each token's reference, which stored sums do not give.
	stored := preference.Weighting != loss.Released && !slices.ContainsFunc(pairs, func(p data.Pair) bool {
		return !p.Row.Has(referenceColumns[0]) || !p.Row.Has(referenceColumns[1])
	})
	var examples []loop.Example
	var dropped tally
	for _, pair := range pairs {
		example, err := s.encode(source, pair.Row, &dropped, pair.Prompt, pair.Chosen, pair.Rejected)
		if err != nil {
			return err
		} else if example == nil {
			continue
		}
		if preference.Weighting != "" {
			example.Targets[0].Weights = loss.TokenWeights(example.Rows[0], pair.ChosenRewards, s.Gamma, preference.Weighting)
			example.Targets[1].Weights = loss.TokenWeights(example.Rows[1], pair.RejectedRewards, -s.Gamma, preference.Weighting)
		}
		if stored {
			if err := useStoredReference(pair.Row, example); err != nil {
				return err
			}
		}
		examples = append(examples, *example)
	}
	if err := dropped.report(len(pairs)); err != nil {
		return err
	}

	c := course{verb: "dpo", stage: &s, source: source, digest: digest, objective: preference.Objective(), examples: examples}
	if stored {
		progress.Printf("dpo: the reference is the rows' %s and %s", referenceColumns[0], referenceColumns[1])
	} else {
		c.before = func(m *model.Model, settings loop.Settings) error { return loop.FillReference(ctx, m, examples, settings, s.Out) }
	}
	return s.train(ctx, machine, c)
}

func (p Preference) parse(row data.Row) (data.Pair, error) {
	pair, err := data.ParsePair(row)
	if p.Loss == "step" {
		pair.Chosen.Finished, pair.Rejected.Finished = false, false
	}
	if err == nil && p.Loss == "full-step" && (pair.ChosenRewards == nil || pair.RejectedRewards == nil) {
		err = row.Errorf(`--loss full-step needs "chosen_step_rewards" and "rejected_step_rewards"; make the pairs with score and pairs, or use --loss dpo`)
	}
	return pair, err
}

// useStoredReference puts each side's whole sum on its first token. The losses only add tokens up.
func useStoredReference(row data.Row, example *loop.Example) error {
	for side, column := range referenceColumns {
		example.Targets[side].Reference = make([]float64, 1)
		if err := row.Get(column, &example.Targets[side].Reference[0]); err != nil {
			return err
		}
	}
	return nil
}

// WeightSpread is the standard deviation of the steps' weights within a response, averaged over the
// responses. The weights' mean is 1, and a spread of 0 is plain DPO.
func WeightSpread(pairs []data.Pair, gamma float64) float64 {
	var spreads []float64
	for _, pair := range pairs {
		for _, weights := range [][]float64{loss.StepWeights(pair.ChosenRewards, gamma), loss.StepWeights(pair.RejectedRewards, -gamma)} {
			for i, weight := range weights {
				weights[i] = (weight - 1) * (weight - 1)
			}
			spreads = append(spreads, math.Sqrt(stats.Mean(weights)))
		}
	}
	return stats.Mean(spreads)
}

func reportSpread(pairs []data.Pair, gamma float64) {
	const trivial = 0.02
	if spread := WeightSpread(pairs, gamma); spread < trivial && gamma > 0 {
		progress.Warnf("the steps' weights hardly vary (1 ± %.3f), so this is plain DPO in effect. Raise --gamma, "+
			"or score out of fold (--folds) if the reward model has memorised its samples", spread)
	} else {
		progress.Printf("dpo: the steps' weights are 1 ± %.3f", spread)
	}
}
