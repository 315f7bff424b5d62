package loop

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/stats"
	"fullstep/internal/testmodel"
	"fullstep/loss"
	"fullstep/model"
)

func accumulate(t *testing.T, m *model.Model, objective Objective, examples []Example, treeSize int) (meanLoss float64) {
	trainer := &trainer{plan: &plan{Settings: Settings{MicroBatchTokens: treeSize}}}
	sums, err := trainer.accumulate(t.Context(), learner{model: m, objective: objective}, examples)
	require.NoError(t, err)
	return sums[0] / float64(objective.sizeOf(examples))
}

func outputsOf(t *testing.T, m *model.Model, example Example) []model.Output {
	outputs, err := m.Evaluate(example.Rows)
	require.NoError(t, err)
	return outputs
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// Each loss is written again here in plain Go, and differenced through the whole transformer.

func TestTokenAndStepLossesAverageOverTheWholeBatch(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "llama"), &model.Tuning{Head: model.LikelihoodHead})
	testmodel.Perturb(m, 0.1)
	examples := append(solutions(3), Example{Rows: solutions(1)[0].Rows, Targets: make([]Targets, 1)})
	examples[3].Rows[0] = testmodel.Row([]int32{1, 2}) // a micro-batch with nothing to train on
	for _, c := range []struct {
		objective Objective
		terms     func(model.Output, Targets) []float64
	}{
		{SFT(), func(o model.Output, _ Targets) []float64 { return scaled(o.LogProbs, -1) }},
		{StepLabels(), func(o model.Output, targets Targets) (terms []float64) {
			for i, logit := range o.StepLogits {
				terms = append(terms, -targets.Labels[i]*math.Log(sigmoid(logit))-(1-targets.Labels[i])*math.Log(sigmoid(-logit)))
			}
			return terms
		}},
	} {
		mean := func() float64 {
			var terms []float64
			for _, example := range examples {
				terms = append(terms, c.terms(outputsOf(t, m, example)[0], example.Targets[0])...)
			}
			return stats.Sum(terms) / float64(len(terms))
		}
		assert.InDelta(t, mean(), accumulate(t, m, c.objective, examples, 1), 1e-10)
		testmodel.CheckGradient(t, m, mean)
		apart := testmodel.TakeGradient(m)
		accumulate(t, m, c.objective, examples, 1000)
		assert.InDeltaSlice(t, apart, testmodel.TakeGradient(m), 1e-10)
	}
}

func TestPreferenceLossesMatchFiniteDifferencesThroughATransformer(t *testing.T) {
	const beta, gamma, nllWeight = 0.4, 1.5, 0.3
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	examples := pairs(2)
	require.NoError(t, FillReference(t.Context(), m, examples, ordinary, t.TempDir()))
	testmodel.Perturb(m, 0.1)
	margin := func(e Example, o []model.Output) float64 {
		return beta * (stats.Sum(o[0].LogProbs) - stats.Sum(e.Targets[0].Reference) - stats.Sum(o[1].LogProbs) + stats.Sum(e.Targets[1].Reference))
	}
	for _, weighting := range []loss.Weighting{"", loss.Scaled, loss.Unscaled, loss.Released} {
		var frozen [][]model.Output
		for _, e := range examples {
			frozen = append(frozen, outputsOf(t, m, e))
			e.Targets[0].Weights = loss.TokenWeights(e.Rows[0], []float64{0.9, 0.3}, gamma, weighting)
			e.Targets[1].Weights = loss.TokenWeights(e.Rows[1], []float64{0.7, 0.1}, -gamma, weighting)
		}
		accumulate(t, m, Preference{Beta: beta, NLLWeight: nllWeight, Weighting: weighting}.Objective(), examples, 1000)
		testmodel.CheckGradient(t, m, func() (total float64) {
			for i, e := range examples {
				now := outputsOf(t, m, e)
				total -= nllWeight * stats.Sum(now[0].LogProbs) / float64(len(now[0].LogProbs))
				if weighting == "" {
					total -= math.Log(sigmoid(margin(e, now)))
					continue
				}
				for side, sign := range []float64{-1, 1} {
					for token, logProb := range now[side].LogProbs {
						factor := beta
						if weighting == loss.Released {
							factor = sigmoid(sign * (frozen[i][side].LogProbs[token] - e.Targets[side].Reference[token]))
						}
						total += sign * factor * sigmoid(-margin(e, frozen[i])) * e.Targets[side].Weights[token] * logProb
					}
				}
			}
			return total / float64(len(examples))
		})
		testmodel.TakeGradient(m)
	}
}

func sequencesOf(examples []Example) []data.Sequence { return slices.Concat(rowsOf(examples)...) }
