package loop

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/stats"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/loss"
	"fullstep/model"
)

const temperature = 1.3

func prompts() (examples []Example) {
	for i := range int32(4) {
		examples = append(examples, Example{Rows: data.Example{testmodel.Row([]int32{20, i})}, Index: int(i)})
	}
	return examples
}

// reinforcement sets a model a game of two steps of two tokens. A step earns the share of its tokens
// that are low ids in the first step, and high ones in the second.
func reinforcement(t *testing.T, m *model.Model, beta float64, passes, miniBatches int) Reinforcement {
	m.Temperature = temperature
	reference, err := m.Snapshot()
	require.NoError(t, err)
	t.Cleanup(reference.Close)
	play := func(ctx context.Context, step int, problems []Example) (groups [][]Episode, err error) {
		var requests []model.Request
		for _, problem := range problems {
			requests = append(requests, model.Request{Prompt: problem.Rows[0].IDs, Samples: 8, Seed: uint64(10*step + problem.Index)})
		}
		completions, err := m.Generate(ctx, requests, model.Generation{Sampling: kernels.Sampling{Temperature: temperature}, MaxNewTokens: 4})
		for i := range completions {
			var group []Episode
			for _, c := range completions[i] {
				e := loss.Episode{Row: testmodel.Row(requests[i].Prompt, c.IDs[:2], c.IDs[2:]), Rewards: make([]float64, 2)}
				for token, id := range c.IDs {
					e.Rewards[token/2] += count(token < 2 && id < 6 || token >= 2 && id > 16) / 2
				}
				group = append(group, Episode{Episode: e, Steps: 2})
			}
			groups = append(groups, group)
		}
		return groups, err
	}
	return Reinforcement{Policy: m, Reference: reference, Play: play, Beta: beta, Clip: 0.2, Passes: passes, MiniBatches: miniBatches}
}

var critic = Critic{ValueClip: 0.2, ValueWeight: 0.1, Discount: 1, Lambda: 0.95}

var algorithms = map[string]struct {
	head      model.Head
	reward    string
	objective func(Reinforcement) Objective
}{
	"ppo":  {model.ValueHead, "objective/scores", func(r Reinforcement) Objective { return PPO{r, critic}.Objective() }},
	"grpo": {model.NoHead, "reward", func(r Reinforcement) Objective { return GRPO{r}.Objective() }},
}

func TestReinforcementRaisesATransformersReward(t *testing.T) {
	for name, a := range algorithms {
		m := testmodel.Load(t, device.BF16, testmodel.Source(t, "llama"), &model.Tuning{Head: a.head})
		dir, settings := t.TempDir(), ordinary
		settings.MaxSteps, settings.BatchSize, settings.MicroBatchTokens = 60, 4, 256
		require.NoError(t, Train(t.Context(), m, a.objective(reinforcement(t, m, 0.01, 2, 1)), prompts(), settings, dir))
		rewards := logged(t, dir, a.reward)
		assert.Less(t, rewards[0], 0.9, name)
		assert.Greater(t, stats.Mean(rewards[55:]), 1.6, "%s, of 2: %v", name, rewards)
	}
}

func TestAnInterruptedReinforcementEndsAsAnUninterruptedOne(t *testing.T) {
	for name, a := range algorithms {
		source, settings := testmodel.Source(t, "qwen2"), ordinary
		settings.MaxSteps, settings.LoggingSteps = 6, 2
		train := func(ctx context.Context, dir string) ([]float64, error) {
			m := testmodel.Load(t, device.BF16, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 4, Head: a.head})
			err := Train(ctx, m, a.objective(reinforcement(t, m, 0.1, 2, 2)), prompts(), settings, dir)
			return weightsOf(m), err
		}
		whole, parted := t.TempDir(), t.TempDir()
		wanted, err := train(t.Context(), whole)
		require.NoError(t, err)
		found, err := train(&stopAfter{t.Context(), 12}, parted)
		for checks := 13; err != nil; checks++ { // each stops at another point of a step
			require.ErrorIs(t, err, context.Canceled)
			found, err = train(&stopAfter{t.Context(), checks}, parted)
		}
		assert.DirExists(t, checkpoints.StepDir(parted, 5), name)
		assert.Equal(t, wanted, found, name)
		assert.Equal(t, logged(t, whole, a.reward), logged(t, parted, a.reward), name)
	}
}

func TestTheFirstUpdateHasRatioOneAndNoDivergence(t *testing.T) {
	m := testmodel.Load(t, device.BF16, testmodel.Source(t, "qwen3"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4, Head: model.ValueHead})
	testmodel.Perturb(m, 0.2) // the reference is this trained adapter, not its base
	dir := t.TempDir()
	require.NoError(t, Train(t.Context(), m, PPO{reinforcement(t, m, 0.1, 1, 1), critic}.Objective(), prompts(), ordinary, dir))
	assert.Equal(t, []float64{1, 1}, logged(t, dir, "val/ratio"))
	assert.Zero(t, logged(t, dir, "objective/kl")[0])
	assert.NotZero(t, logged(t, dir, "objective/kl")[1])
}

// collected rolls out a step with a policy that has left its reference, and then moves it on, so that some tokens are clipped.
func collected(t *testing.T, m *model.Model, objective Objective) []Example {
	testmodel.Perturb(m, 0.05)
	batches, _, err := objective.Collector.Collect(t.Context(), 0, firstBatch(prompts()), ordinary.MicroBatchTokens)
	require.NoError(t, err)
	testmodel.Perturb(m, 0.03)
	return batches[0]
}

// tokenMean averages a term, written in plain Go, over the batch's tokens.
func tokenMean(t *testing.T, m *model.Model, batch []Example, term func(o model.Output, targets Targets, token int) float64) func() float64 {
	return func() float64 {
		outputs, err := m.Evaluate(sequencesOf(batch))
		require.NoError(t, err)
		var terms []float64
		for i, output := range outputs {
			for token := range output.LogProbs {
				terms = append(terms, term(output, batch[i].Targets[0], token))
			}
		}
		return stats.Mean(terms)
	}
}

func clippedTerm(logRatio, advantage float64) float64 {
	return -min(math.Exp(logRatio)*advantage, max(0.8, min(1.2, math.Exp(logRatio)))*advantage)
}

func TestPPOMatchesFiniteDifferencesThroughATransformer(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "llama"), &model.Tuning{Head: model.ValueHead})
	objective := PPO{reinforcement(t, m, 0.1, 1, 1), critic}.Objective()
	batch := collected(t, m, objective)
	mean := tokenMean(t, m, batch, func(o model.Output, targets Targets, i int) float64 {
		held := max(targets.OldValues[i]-0.2, min(targets.OldValues[i]+0.2, o.Values[i]))
		miss := max(math.Abs(o.Values[i]-targets.Returns[i]), math.Abs(held-targets.Returns[i]))
		return clippedTerm(o.LogProbs[i]-targets.Old[i], targets.Advantages[i]) + 0.1*0.5*miss*miss
	})
	sums, err := (&trainer{plan: newPlan(InMemory(nil), ordinary)}).accumulate(t.Context(), learner{model: m, objective: objective}, batch)
	size := objective.sizeOf(batch)
	require.NoError(t, err)
	assert.InDelta(t, mean(), sums[0]/float64(size), 1e-10)
	for _, metric := range []string{"policy/clipfrac_avg", "val/clipfrac_avg"} {
		assert.InDelta(t, 0.5, sums[slices.Index(objective.Metrics, metric)]/float64(size), 0.49, "both branches must be tested: %s", metric)
	}
	testmodel.CheckGradient(t, m, mean)
}

func TestPPOChargesDivergenceToTheRewards(t *testing.T) {
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "llama"), &model.Tuning{Head: model.ValueHead})
	returns := func(beta float64, r Reinforcement) Targets {
		r.Beta = beta
		batches, _, err := PPO{r, Critic{Discount: 1, Lambda: 1}}.Objective().Collector.Collect(t.Context(), 0, firstBatch(prompts()), ordinary.MicroBatchTokens)
		require.NoError(t, err)
		return batches[0][0].Targets[0]
	}
	r := reinforcement(t, m, 0, 1, 1)
	testmodel.Perturb(m, 0.1)
	free, charged := returns(0, r), returns(0.05, r)
	assert.InDelta(t, -0.05*(stats.Sum(charged.Old)-stats.Sum(charged.Reference)), charged.Returns[0]-free.Returns[0], 1e-10)
}

func TestGRPOMatchesFiniteDifferencesThroughATransformer(t *testing.T) {
	for _, passes := range []int{1, 2} {
		m := testmodel.Load(t, device.F64, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
		objective := GRPO{reinforcement(t, m, 0.3, passes, 1)}.Objective()
		batch := collected(t, m, objective)
		found := accumulate(t, m, objective, batch, 16)
		for _, example := range batch {
			if passes == 1 { // its one update needs no pass to find these
				example.Targets[0].Old = outputsOf(t, m, example)[0].LogProbs
			}
		}
		mean := tokenMean(t, m, batch, func(o model.Output, targets Targets, i int) float64 {
			logQ := targets.Reference[i] - o.LogProbs[i]
			return clippedTerm(o.LogProbs[i]-targets.Old[i], targets.Advantages[i]) + 0.3*(math.Exp(logQ)-logQ-1)
		})
		assert.InDelta(t, mean(), found, 1e-10)
		testmodel.CheckGradient(t, m, mean)
	}
}

func count(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
