package rl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/testpolicy"
	"fullstep/loss"
	"fullstep/policy"
	"fullstep/train/loop"
)

// scripted makes a collector whose every problem has the answer 3, and gets these samples.
func scripted(t *testing.T, algorithm Algorithm, texts ...string) (*collector, []loop.Example, *testpolicy.Generator) {
	p, generator := testpolicy.New(t, func(_ policy.Request, n int) string { return texts[n] })
	decoding := policy.DefaultDecoding()
	decoding.Samples = len(texts)
	decoding.MaxNewTokens = 64
	c := &collector{algorithm: algorithm, updates: Updates{Passes: 1, MiniBatches: 1}}
	c.environment = environment{policy: p, decoding: decoding, verifier: grade.Math}
	problems, err := c.addProblems(p.Checkpoint, []data.Problem{testpolicy.Problem("1+2?", "3"), testpolicy.Problem("2+1?", "3")}, 512)
	require.NoError(t, err)
	return c, problems, generator
}

const (
	right = "good\nThe answer is: 3"
	wrong = "bad\nThe answer is: 4"
)

func TestAStepIsLaidOutAsPassesOverMiniBatches(t *testing.T) {
	c, problems, _ := scripted(t, RejectionFineTuning{}, right, wrong, "The answer is: 3", right+testpolicy.Truncated)
	c.updates = Updates{Passes: 3, MiniBatches: 2}
	updates, metrics, err := c.Collect(t.Context(), 0, problems, 256)
	require.NoError(t, err)
	require.Len(t, updates, 6)
	assert.Len(t, updates[0], 2)
	assert.Equal(t, updates[0], updates[2])
	assert.NotEqual(t, updates[0], updates[1])
	assert.Equal(t, 0.5, metrics["accuracy"], "a truncated sample is wrong")
	assert.Equal(t, 0.25, metrics["completions/clipped_ratio"])
	assert.Equal(t, 1.75, metrics["completions/mean_steps"])
}

func TestAStepWithoutExamplesHasMetricsAndNoUpdate(t *testing.T) {
	c, problems, _ := scripted(t, RejectionFineTuning{}, wrong, wrong)
	updates, metrics, err := c.Collect(t.Context(), 0, problems, 256)
	require.NoError(t, err)
	assert.Empty(t, updates)
	assert.Contains(t, metrics, "accuracy")
}

func TestSeedsDependOnTheStepAloneAndValidationAlwaysHasTheSame(t *testing.T) {
	c, problems, generator := scripted(t, DefaultGRPO(), right, wrong)
	for _, step := range []int{5, 6, 5} {
		_, _, err := c.Collect(t.Context(), step, problems, 256)
		require.NoError(t, err)
	}
	for range 2 {
		metrics, err := c.Validate(t.Context(), problems)
		require.NoError(t, err)
		assert.Equal(t, loop.Metrics{"reward": 0.5, "accuracy": 0.5}, metrics)
	}
	seed := func(call, problem int) uint64 { return generator.Calls[call][problem].Seed }
	assert.Equal(t, seed(0, 0), seed(2, 0))
	assert.Equal(t, seed(3, 0), seed(4, 0))
	assert.NotEqual(t, seed(0, 0), seed(1, 0))
	assert.NotEqual(t, seed(0, 0), seed(0, 1))
}

func TestRewardsComeFromTheVerifierOrTheScorer(t *testing.T) {
	scorer := testpolicy.Scorer(func(step string) float64 {
		if strings.HasPrefix(step, "bad") {
			return 0.25
		}
		return 0.75
	})
	rewardsWith := func(change func(*environment)) (rewards [][]float64) {
		c, _, _ := scripted(t, DefaultGRPO(), right, wrong, "good\nno idea")
		change(&c.environment)
		groups, err := c.environment.rollOut(t.Context(), c.requests[:1], 0)
		require.NoError(t, err)
		for _, rollout := range groups[0] {
			rewards = append(rewards, rollout.Episode.Rewards)
		}
		return rewards
	}
	shaped := func(shape loss.RewardShape, answerWeight float64) [][]float64 {
		return rewardsWith(func(e *environment) {
			e.scorer = scorer
			e.shape = shape
			e.answerWeight = answerWeight
		})
	}

	assert.Equal(t, [][]float64{{1}, {0}, {0}}, rewardsWith(func(*environment) {}))
	assert.Equal(t, [][]float64{{2}, {2}, {2}}, rewardsWith(func(e *environment) {
		e.verifier = grade.Func("two", func(data.Sample) data.Verdict { return data.Verdict{Reward: 2} })
	}))
	assert.Equal(t, [][]float64{{0.75, 0.75}, {0.25, 0.75}, {0, 0}}, shaped(loss.StepScores, 0))
	assert.Equal(t, [][]float64{{2.75}, {0.25}, {0}}, shaped(loss.LowestScore, 2))
}

func TestTheLowestScoreIsChargedToItsStepOnlyWithACritic(t *testing.T) {
	lowest := RewardConfig{Rewards: "lowest"}
	assert.Equal(t, loss.ScoreDrops, lowest.shape(DefaultPPO().Needs()))
	assert.Equal(t, loss.LowestScore, lowest.shape(DefaultGRPO().Needs()))
}
