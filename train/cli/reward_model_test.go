package cli

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/train/rl"
)

// sureness is a reward model that dislikes guesses. With skips, it leaves out each sample's first step.
type sureness struct{ skips bool }

func (sureness) ID() string              { return "sureness" }
func (sureness) ScoresSteps() bool       { return true }
func (sureness) StepRule() data.StepRule { return data.LineSteps }

func (s sureness) Score(_ context.Context, samples []data.Sample) ([][]float64, error) {
	return lists.Map(samples, func(sample data.Sample) []float64 {
		steps := sample.Response.Steps
		if s.skips {
			steps = steps[1:]
		}
		return lists.Map(steps, func(step string) float64 {
			if strings.Contains(step, "guess") {
				return 0.25
			}
			return 1
		})
	}), nil
}

func candidatesFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "rows.jsonl")
	rows := `{"question": "1+1?", "answer": 2, "completion": "I guess.\nThe answer is: 3"}` + "\n" +
		`{"question": "1+1?", "answer": 2, "completion": "I count.\nThe answer is: 2"}`
	require.NoError(t, os.WriteFile(path, []byte(rows), 0o644))
	return path
}

func TestAGoRewardModelScoresAndSelects(t *testing.T) {
	printed := func(arguments ...string) string {
		var stdout bytes.Buffer
		require.NoError(t, Run(t.Context(), append(arguments, "--reward-model", "sureness"), &stdout, RewardModel(sureness{})))
		return stdout.String()
	}
	assert.Regexp(t, `"step_rewards":\[0.25,1\].*\n.*"step_rewards":\[1,1\]`, printed("score", "--data", candidatesFile(t)))
	assert.Contains(t, printed("solve", "--strategy", "best-of-n", "--candidates", candidatesFile(t)), `"final_answer":"2"`)

	assert.Equal(t, sureness{}, parsedVerb[rl.Trainer](t, "ppo", "--reward-model", "sureness").Config.RewardModel.Custom)
	assert.Nil(t, parsedVerb[rl.Trainer](t, "ppo", "--reward-model", "./sureness").Config.RewardModel.Custom)
}

func TestAGoRewardModelMustScoreEveryStep(t *testing.T) {
	arguments := []string{"score", "--reward-model", "sureness", "--data", candidatesFile(t)}
	err := Run(t.Context(), arguments, io.Discard, RewardModel(sureness{skips: true}))
	assert.ErrorContains(t, err, "gave 1 rewards for 2 steps")
}
