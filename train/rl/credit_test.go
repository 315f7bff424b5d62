package rl

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/loss"
	"fullstep/train/loop"
)

// rollout has a prompt of one token, and a step of one token for each of ids. It earns 1 at its end if it is correct.
func rollout(correct bool, ids ...int32) Rollout {
	r := Rollout{Sequence: data.Sequence{IDs: slices.Concat([]int32{0}, ids), Start: 1}}
	for i, id := range ids {
		r.Sequence.StepEnds = append(r.Sequence.StepEnds, i+2)
		r.Response.Steps = append(r.Response.Steps, string('a'+id))
	}
	r.Verdict = new(data.BinaryVerdict(correct))
	r.Episode = loss.Episode{Row: r.Sequence}.Whole(r.Verdict.Reward)
	return r
}

func credit(t *testing.T, algorithm Algorithm, groups ...[]Rollout) ([]loop.Example, loop.Metrics) {
	examples, metrics, err := algorithm.Credit(groups)
	require.NoError(t, err)
	return examples, metrics
}

func responseIDs(examples []loop.Example) (ids [][]int32) {
	for _, example := range examples {
		for _, row := range example.Rows {
			ids = append(ids, row.IDs[row.Start:])
		}
	}
	return ids
}

func TestRejectionFineTuningKeepsEachRightSampleOnce(t *testing.T) {
	examples, metrics := credit(t, RejectionFineTuning{},
		[]Rollout{rollout(true, 1, 2), rollout(false, 3), rollout(true, 1, 2), rollout(true, 4)},
		[]Rollout{rollout(false, 5)},
		[]Rollout{rollout(true, 4)})
	assert.Equal(t, [][]int32{{1, 2}, {4}, {4}}, responseIDs(examples))
	assert.Equal(t, 3.0, metrics["kept_samples"])
}

func TestREINFORCETakesARightAndAWrongSampleOfEachSolvedProblem(t *testing.T) {
	groups := [][]Rollout{
		{rollout(false, 1), rollout(true, 2, 3), rollout(false, 4), rollout(false, 5)},
		{rollout(true, 6), rollout(true, 7)},
		{rollout(false, 8), rollout(false, 9)},
	}
	examples, _ := credit(t, REINFORCE{BaselineWeight: 0.5}, groups...)
	require.Equal(t, [][]int32{{2, 3}, {1}, {6}}, responseIDs(examples))
	assert.Equal(t, []float64{1 - 0.5/4, 1 - 0.5/4}, examples[0].Targets[0].Advantages)
	assert.Equal(t, []float64{-0.5 * 3 / 4}, examples[1].Targets[0].Advantages)
	assert.Equal(t, []float64{0.5}, examples[2].Targets[0].Advantages)

	examples, _ = credit(t, REINFORCE{BaselineWeight: 0}, groups...)
	assert.Equal(t, [][]int32{{2, 3}, {6}}, responseIDs(examples), "without a baseline, no wrong sample has a gradient")
	examples, _ = credit(t, REINFORCE{BaselineWeight: 1}, groups...)
	assert.Equal(t, [][]int32{{2, 3}, {1}}, responseIDs(examples), "with all of it, a problem that is always solved has none")
}

func TestREINFORCEPrefersTheRightSampleThatEarnsMost(t *testing.T) {
	earning := func(r Rollout, reward float64) Rollout {
		r.Episode = r.Episode.Whole(reward)
		return r
	}
	examples, _ := credit(t, DefaultREINFORCE(), []Rollout{
		earning(rollout(true, 1), 1), earning(rollout(true, 2), 2), earning(rollout(false, 3), 3), earning(rollout(false, 4), -1),
	})
	assert.Equal(t, [][]int32{{2}, {4}}, responseIDs(examples))
}

func TestGRPONormalisesRewardsWithinEachGroup(t *testing.T) {
	examples, metrics := credit(t, DefaultGRPO(),
		[]Rollout{rollout(true, 1, 2), rollout(false, 3), rollout(false, 4), rollout(false, 5)},
		[]Rollout{rollout(true, 1), rollout(true, 2), rollout(true, 3), rollout(true, 4)})

	// The first group's mean is 1/4, and its standard deviation √((9/16 + 3/16) / 3) = 1/2.
	const deviation = 0.5 + 1e-4
	assert.InDeltaSlice(t, []float64{0.75 / deviation, 0.75 / deviation}, examples[0].Targets[0].Advantages, 1e-12)
	assert.InDeltaSlice(t, []float64{-0.25 / deviation}, examples[1].Targets[0].Advantages, 1e-12)
	assert.Equal(t, []float64{0}, examples[4].Targets[0].Advantages)
	assert.InDeltaMapValues(t, loop.Metrics{"reward": 5.0 / 8, "reward_std": 0.25, "frac_reward_zero_std": 0.5}, metrics, 1e-12)
}

func TestGRPOsBaselinesAndScales(t *testing.T) {
	// The first group has the mean 1/4 and the deviation 1/2. With the second, the deviation is √(3/10).
	groups := [][]Rollout{
		{rollout(true, 1), rollout(false, 2), rollout(false, 3), rollout(false, 4)},
		{rollout(true, 1), rollout(true, 2)},
	}
	for variants, want := range map[GRPOVariants][]float64{
		{ScaleRewards: "none"}:                     {0.75, -0.25},
		{ScaleRewards: "batch"}:                    {0.75 / math.Sqrt(0.3), -0.25 / math.Sqrt(0.3)},
		{ScaleRewards: "none", LeaveOneOut: true}:  {1, -1.0 / 3},
		{ScaleRewards: "group", LeaveOneOut: true}: {2, -2.0 / 3},
	} {
		examples, _ := credit(t, GRPO{Variants: variants}, groups...)
		assert.InDeltaSlice(t, want, slices.Concat(examples[0].Targets[0].Advantages, examples[1].Targets[0].Advantages), 1e-3, "%+v", variants)
	}
}

func TestAGroupWithoutSignalIsRunOnlyForItsKLTerm(t *testing.T) {
	alike := []Rollout{rollout(false, 1), rollout(false, 2), rollout(false, 3)}
	for i := range alike {
		alike[i].Episode.Rewards[0] = 0.1 // whose mean is not exactly 0.1
	}
	for _, beta := range []float64{0, 0.04} {
		examples, _ := credit(t, GRPO{Clipping: Clipping{Beta: beta}}, alike)
		assert.Equal(t, beta == 0, examples[0].NoGradient)
		assert.False(t, hasSignal(examples))
	}
}

func TestAMaskedSampleCountsInTheBaselineAndHasNoTokens(t *testing.T) {
	finished, truncated := rollout(true, 1), rollout(false, 2, 3)
	finished.Response.Finished = true
	examples, _ := credit(t, GRPO{Variants: GRPOVariants{MaskTruncated: true}}, []Rollout{finished, truncated})
	assert.Equal(t, []float64{0.5}, examples[0].Targets[0].Advantages)
	assert.Equal(t, [][]int32{{1}, {}}, responseIDs(examples))
	assert.True(t, examples[1].NoGradient)
}

func TestRealRewardsChooseWhatIsImitatedAndPreferred(t *testing.T) {
	var group []Rollout
	for id, reward := range []float64{0.2, 0.9, -1, 0.7} {
		r := rollout(false, int32(id))
		r.Response.Finished = true
		r.Verdict = &data.Verdict{Ungraded: true, Reward: reward}
		r.Episode = r.Episode.Whole(reward)
		group = append(group, r)
	}
	kept, _ := credit(t, RejectionFineTuning{}, group)
	assert.Equal(t, [][]int32{{1}}, responseIDs(kept))

	dpo := DefaultOnlineDPO()
	dpo.Pairing.Top = 1
	pairs, _ := credit(t, dpo, group)
	assert.Equal(t, [][]int32{{1}, {2}}, responseIDs(pairs))
}

func TestGRPOSumsStepRewardsFromEachTokenOn(t *testing.T) {
	long, short := rollout(true, 1, 2), rollout(false, 3)
	long.Episode = loss.Episode{Row: long.Sequence, Rewards: []float64{1, 0.5}}
	short.Episode = loss.Episode{Row: short.Sequence, Rewards: []float64{0}}
	examples, _ := credit(t, DefaultGRPO(), []Rollout{long, short})

	// The three rewards have mean 1/2 and deviation 1/2, so they become 1, 0 and −1.
	assert.InDeltaSlice(t, []float64{1, 0}, examples[0].Targets[0].Advantages, 1e-3)
	assert.InDeltaSlice(t, []float64{-1}, examples[1].Targets[0].Advantages, 1e-3)
}

func TestPPOChargesKLAndWhitensGAE(t *testing.T) {
	r := rollout(true, 1, 2)
	r.LogProbs = []float64{-1, -2}
	r.Reference = []float64{-2, -1.5}
	r.Values = []float64{0.2, 0.6}
	ppo := PPO{Clipping: Clipping{Beta: 0.1}, Critic: Critic{Discount: 0.9, Lambda: 0.5}}
	examples, metrics := credit(t, ppo, []Rollout{r})

	// The rewards are −0.1·1 = −0.1 and 1 + 0.1·0.5 = 1.05.
	// A₂ = 1.05 − 0.6 = 0.45, and A₁ = (−0.1 + 0.9·0.6 − 0.2) + 0.9·0.5·0.45 = 0.4425.
	targets := examples[0].Targets[0]
	assert.InDeltaSlice(t, []float64{0.4425 + 0.2, 0.45 + 0.6}, targets.Returns, 1e-12)
	whitened := 0.00375 / (0.00375*math.Sqrt2 + 1e-4)
	assert.InDeltaSlice(t, []float64{-whitened, whitened}, targets.Advantages, 1e-9)
	assert.Equal(t, r.LogProbs, targets.Old)
	assert.Equal(t, r.Values, targets.OldValues)
	assert.InDeltaMapValues(t, loop.Metrics{
		"objective/scores": 1, "objective/kl": 0.5, "objective/non_score_reward": -0.05, "objective/rlhf_reward": 0.95, "objective/entropy": 3,
	}, metrics, 1e-12)
}

func TestOnlineDPOPairsRightWithWrongWithinAProblem(t *testing.T) {
	examples, metrics := credit(t, DefaultOnlineDPO(),
		[]Rollout{rollout(false, 1), rollout(true, 2), rollout(false, 3)},
		[]Rollout{rollout(true, 4), rollout(true, 5)})
	assert.Equal(t, [][]int32{{2}, {1}, {2}, {3}}, responseIDs(examples))
	assert.Nil(t, examples[0].Targets[0].Weights)
	assert.Equal(t, 2.0, metrics["pairs"])
}

func TestOnlineDPOWeightsStepsByTheirRewards(t *testing.T) {
	dpo := DefaultOnlineDPO()
	dpo.Preference.Loss = "full-step"
	dpo.Preference.Gamma = math.Log(3)
	right, wrong, unscored := rollout(true, 1, 2), rollout(false, 3, 4), rollout(false, 5)
	right.StepRewards = []float64{1, 0}
	wrong.StepRewards = []float64{1, 0}
	examples, _ := credit(t, dpo, []Rollout{right, wrong, unscored})

	// 2·softmax(ln 3, 0) is (3/2, 1/2). The rejected side's γ is negative, so its bad step is pushed down hardest.
	require.Len(t, examples, 1)
	assert.InDeltaSlice(t, []float64{1.5, 0.5}, examples[0].Targets[0].Weights, 1e-12)
	assert.InDeltaSlice(t, []float64{0.5, 1.5}, examples[0].Targets[1].Weights, 1e-12)
}

func TestCreditLeavesItsRolloutsAsTheyWere(t *testing.T) {
	group := func() []Rollout {
		rollouts := []Rollout{rollout(true, 1, 2), rollout(false, 3, 4)}
		for i := range rollouts {
			rollouts[i].LogProbs = []float64{-1, -2}
			rollouts[i].Reference = []float64{-2, -1}
			rollouts[i].Values = []float64{0.1, 0.2}
		}
		return rollouts
	}
	for _, algorithm := range []Algorithm{RejectionFineTuning{}, DefaultOnlineDPO(), DefaultGRPO(), DefaultPPO()} {
		given := group()
		credit(t, algorithm, given)
		assert.Equal(t, group(), given, algorithm.Name())
	}
}

func TestPRIMEAddsImplicitAdvantagesToTheOutcomes(t *testing.T) {
	right, wrong := rollout(true, 1, 2), rollout(false, 3, 4)
	right.ImplicitRewards = []float64{0, 0}
	wrong.ImplicitRewards = []float64{-2, 2}
	prime := DefaultPRIME()
	prime.Discount = 0
	examples, _ := credit(t, prime, []Rollout{right, wrong}, []Rollout{rollout(true, 5), rollout(true, 6)})
	require.Len(t, examples, 2, "the second group has nothing to teach")

	// The outcomes give 1 and −1, and the scaled rewards 0, 0, −1 and 1. The sums 1, 1, −2 and 0 have the deviation √2.
	assert.InDeltaSlice(t, []float64{1 / math.Sqrt2, 1 / math.Sqrt2}, examples[0].Targets[0].Advantages, 1e-3)
	assert.InDeltaSlice(t, []float64{-math.Sqrt2, 0}, examples[1].Targets[0].Advantages, 1e-3)
	assert.Equal(t, []float64{0}, examples[1].Targets[0].Labels)
}

func TestTreeRLCreditsOnlyTheStepsAfterAFork(t *testing.T) {
	examples, _ := credit(t, DefaultTreeRL(), []Rollout{rollout(true, 1, 2), rollout(false, 1, 3)})

	// The whitened rewards are ±1/√2.
	assert.InDeltaSlice(t, []float64{0, 1 / math.Sqrt2}, examples[0].Targets[0].Advantages, 1e-3)
	assert.InDeltaSlice(t, []float64{0, -1 / math.Sqrt2}, examples[1].Targets[0].Advantages, 1e-3)
}
