package rl

import (
	"context"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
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

// rising gives each token its place in the whole solution as its entropy.
type rising struct {
	policy.Generator
	promptTokens int
}

func (g rising) Generate(ctx context.Context, requests []policy.Request, d policy.Decoding) ([][]data.Sample, error) {
	groups, err := g.Generator.Generate(ctx, requests, d)
	for _, sample := range slices.Concat(groups...) {
		tokens := sample.Tokens
		for i := range len(tokens.Response) + len(tokens.End) {
			tokens.Entropies = append(tokens.Entropies, float64(len(tokens.Prompt)-g.promptTokens+i))
		}
	}
	return groups, err
}

func TestEntropyIsTheMeanOverAllTokensWithTheBranchesPrefixes(t *testing.T) {
	c, _, generator := scripted(t, DefaultTreeRL(), right, "a longer\nand "+wrong)
	c.environment.policy.Generator = rising{generator, len(c.requests[0].IDs)}
	c.environment.forking = Forking{Forks: 1, Branches: 1}
	groups, err := c.environment.rollOut(t.Context(), c.requests[:1], 0)
	require.NoError(t, err)
	require.Len(t, groups[0], 4)
	sum, tokens := 0, 0
	for _, rollout := range groups[0] {
		sum += rollout.Length() * (rollout.Length() - 1) / 2
		tokens += rollout.Length()
	}
	assert.InDelta(t, float64(sum)/float64(tokens), describe(groups)["entropy"], 1e-9)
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
		assert.Subset(t, metrics, loop.Metrics{"reward": 0.5, "accuracy": 0.5})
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

func TestARewardThatDoesNotApplyGivesNoAdvantage(t *testing.T) {
	c, problems, _ := scripted(t, &GRPO{}, "a", "bb", "skip", "ccc")
	length := grade.RewardFunc("length", func(s data.Sample) float64 {
		if s.Response.Text() == "skip" {
			return math.NaN()
		}
		return float64(len(s.Response.Text()))
	})
	c.environment.verifier = grade.Rewards{{Name: "length", Weight: 10, Verifier: length}}
	updates, metrics, err := c.Collect(t.Context(), 0, problems[:1], 256)
	require.NoError(t, err)

	assert.Equal(t, []float64{-10, 0, 0, 10}, lists.Map(updates[0], func(e loop.Example) float64 { return e.Targets[0].Advantages[0] }))
	assert.InDelta(t, 20, metrics["reward"], 1e-12)
	assert.Subset(t, metrics, loop.Metrics{"rewards/length/mean": 2, "rewards/length/std": 1})
	assert.NotContains(t, metrics, "accuracy")
}

func TestAVerdictsStepRewardsArePaidAtTheirSteps(t *testing.T) {
	c, _, _ := scripted(t, DefaultGRPO(), right, wrong)
	steps := grade.Func("steps", func(data.Sample) data.Verdict { return data.Verdict{Reward: 1, StepRewards: []float64{0.25, 0.5}} })
	c.environment.verifier = grade.Rewards{{Name: "steps", Weight: 2, Verifier: steps}}
	groups, err := c.environment.rollOut(t.Context(), c.requests[:1], 0)
	require.NoError(t, err)
	assert.Equal(t, []float64{0.5, 3}, groups[0][0].Episode.Rewards)
}

func TestDynamicSamplingFillsTheBatchWithGroupsThatHaveSignal(t *testing.T) {
	grpo := &GRPO{Variants: GRPOVariants{DynamicSampling: 20}}
	c, problems, _ := scripted(t, grpo, right, wrong)
	c.training = len(problems)
	c.requests[0].Problem.Answer = "5" // so that it is never solved

	updates, metrics, err := c.Collect(t.Context(), 0, problems, 256)
	require.NoError(t, err)
	require.Len(t, updates[0], 4)
	assert.False(t, slices.ContainsFunc(updates[0], func(e loop.Example) bool { return e.NoGradient }))
	assert.Subset(t, metrics, loop.Metrics{"groups/kept": 2, "reward": 0.25, "accuracy": 0.25, "frac_reward_zero_std": 0.5}, "which are of the first batch")

	c.requests[1].Problem.Answer = "5"
	grpo.Variants.DynamicSampling = 2
	updates, metrics, err = c.Collect(t.Context(), 0, problems, 256)
	require.NoError(t, err)
	assert.Empty(t, updates)
	assert.Equal(t, 6.0, metrics["groups/sampled"])
}

func TestTheCompletionLogIsBoundedAndForgetsStepsThatAreTakenAgain(t *testing.T) {
	c, _, _ := scripted(t, DefaultGRPO(), right, strings.Repeat("x", mostGroupBytes), wrong)
	groups, err := c.environment.rollOut(t.Context(), c.requests, 0)
	require.NoError(t, err)
	dir := t.TempDir()
	const steps = 3 * mostLoggedGroups
	for _, resumedAt := range []int{0, 4} {
		log := newCompletionLog(dir, steps)
		for step := resumedAt; step < 10; step++ {
			require.NoError(t, log.add(step, groups))
		}
	}
	rows, err := data.ReadRows(filepath.Join(dir, "completions.jsonl"), 0)
	require.NoError(t, err)
	logged := lists.Map(rows, func(row data.Row) (step int) {
		require.NoError(t, row.Get("step", &step))
		return step
	})
	assert.Equal(t, []int{1, 1, 4, 4, 7, 7, 10, 10}, logged)
}

func TestTheLowestScoreIsChargedToItsStepOnlyWithACritic(t *testing.T) {
	lowest := RewardConfig{Rewards: "lowest"}
	assert.Equal(t, loss.ScoreDrops, lowest.shape(DefaultPPO().Needs()))
	assert.Equal(t, loss.LowestScore, lowest.shape(DefaultGRPO().Needs()))
}
