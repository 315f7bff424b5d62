package loop

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/internal/stats"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

// offPolicyBatch has ratios on both sides of every clip. Its first response is shorter than the others.
func offPolicyBatch(t *testing.T) (*model.Model, []Example) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	batch := collected(t, m, GRPO{reinforcement(t, m, 0.3, 2, 1)}.Objective())
	first := &batch[0]
	first.Rows[0].IDs = first.Rows[0].IDs[:first.Rows[0].Start+2]
	first.Rows[0].StepEnds = first.Rows[0].StepEnds[:1]
	first.Targets[0] = Targets{Old: first.Targets[0].Old[:2], Reference: first.Targets[0].Reference[:2], Advantages: []float64{1, -1}}
	return m, batch
}

func logProbsOf(t *testing.T, m *model.Model, batch []Example) (logProbs [][]float64) {
	outputs, err := m.Evaluate(sequencesOf(batch))
	require.NoError(t, err)
	for _, output := range outputs {
		logProbs = append(logProbs, output.LogProbs)
	}
	return logProbs
}

// plainLoss is an example's loss in plain Go. Held is its log-probabilities where the gradient is stopped.
func plainLoss(p PolicyGradient, logProbs, held []float64, targets Targets) (sum float64) {
	ratioAt := func(logProbs []float64, token int) float64 {
		if p.SequenceRatio {
			return math.Exp(stats.Mean(logProbs) - stats.Mean(targets.Old))
		}
		return math.Exp(logProbs[token] - targets.Old[token])
	}
	for token, advantage := range targets.Advantages {
		ratio := ratioAt(logProbs, token)
		if p.CISPO {
			sum -= min(ratioAt(held, token), p.ClipHigh) * advantage * logProbs[token]
		} else {
			sum -= min(ratio*advantage, max(1-p.ClipLow, min(1+p.ClipHigh, ratio))*advantage)
		}
		logQ := targets.Reference[token] - logProbs[token]
		divergence := math.Exp(logQ) - logQ - 1
		if p.CorrectedKL {
			divergence *= math.Exp(logProbs[token] - targets.Old[token])
		}
		sum += p.Beta * divergence
	}
	if p.ByResponse {
		return sum / float64(len(logProbs))
	}
	return sum
}

func TestEachPolicyGradientMatchesFiniteDifferencesThroughATransformer(t *testing.T) {
	for name, c := range map[string]struct {
		settings PolicyGradient
		lossSize int
	}{
		"clip-higher": {PolicyGradient{ClipLow: 0.02, ClipHigh: 0.05, Beta: 0.3, CorrectedKL: true}, 0},
		"gspo":        {PolicyGradient{ClipLow: 0.01, ClipHigh: 0.01, SequenceRatio: true, ByResponse: true, Beta: 0.1}, 1},
		"dr_grpo":     {PolicyGradient{ClipLow: 0.02, ClipHigh: 0.02}, 7},
		"cispo":       {PolicyGradient{CISPO: true, ClipHigh: 1.01}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			m, batch := offPolicyBatch(t)
			denominator := 0
			for i := range batch {
				batch[i].LossSize = c.lossSize
				denominator += cmp.Or(c.lossSize, trainedTokens(batch[i].Rows))
			}
			held := logProbsOf(t, m, batch)
			mean := func() (sum float64) {
				for i, logProbs := range logProbsOf(t, m, batch) {
					sum += plainLoss(c.settings, logProbs, held[i], batch[i].Targets[0])
				}
				return sum / float64(denominator)
			}

			objective := c.settings.Objective()
			sums, err := (&trainer{plan: newPlan(InMemory(nil), ordinary)}).accumulate(t.Context(), learner{model: m, objective: objective}, batch)
			require.NoError(t, err)
			size := float64(objective.sizeOf(batch))
			assert.InDelta(t, mean(), sums[0]/size, 1e-10)
			assert.InDelta(t, 0.5, sums[1]/size, 0.49, "both sides of the clip must be tested")
			testmodel.CheckGradient(t, m, mean)
		})
	}
}

func TestDistillationIsThePolicyGradientOfTheTeachersLogRatio(t *testing.T) {
	m, batch := offPolicyBatch(t)
	found := accumulate(t, m, Distillation(0.2), batch, 16)
	mean := tokenMean(t, m, batch, func(o model.Output, targets Targets, i int) float64 {
		return clippedTerm(o.LogProbs[i]-targets.Old[i], targets.Reference[i]-targets.Old[i])
	})
	assert.InDelta(t, mean(), found, 1e-10)
	testmodel.CheckGradient(t, m, mean)
}

func TestWeightedLikelihoodIsMinusTheAdvantageTimesTheLogProbability(t *testing.T) {
	m, batch := offPolicyBatch(t)
	found := accumulate(t, m, WeightedLikelihood(), batch, 16)
	mean := tokenMean(t, m, batch, func(o model.Output, targets Targets, i int) float64 {
		return -targets.Advantages[i] * o.LogProbs[i]
	})
	assert.InDelta(t, mean(), found, 1e-10)
	testmodel.CheckGradient(t, m, mean)
}

func TestAnExampleWithoutAGradientIsNotRunAndStillCounts(t *testing.T) {
	m, batch := offPolicyBatch(t)
	clear(batch[1].Targets[0].Advantages)
	mean := tokenMean(t, m, batch, func(o model.Output, targets Targets, i int) float64 {
		return clippedTerm(o.LogProbs[i]-targets.Old[i], targets.Advantages[i])
	})
	skipping := slices.Clone(batch)
	skipping[1].NoGradient = true
	skipping[1].Targets = nil // so running it would panic
	assert.InDelta(t, mean(), accumulate(t, m, ClippedPolicy(0.2, 0), skipping, 16), 1e-10)
	testmodel.CheckGradient(t, m, mean)
}

func TestAFigureIsAveragedOverTheStepsThatHadIt(t *testing.T) {
	var w window
	w.observe(Metrics{"early": 2, "always": 1})
	w.observe(Metrics{"always": 2})
	w.observe(Metrics{"late": 4, "always": 3})
	assert.Equal(t, Metrics{"early": 2, "late": 4, "always": 2}, w.observedMeans())
}
