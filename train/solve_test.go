package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/stats"
	"fullstep/solve"
)

func TestSolveRanksCandidatesWithNoPolicyAndNoAnswer(t *testing.T) {
	t.Parallel()
	row := func(answer int, rewards string) string {
		return fmt.Sprintf(`{"question": "q", "completion": "a\nThe answer is: %d", "step_rewards": %s, "own": %[1]d, "stand_in": false}`, answer, rewards)
	}
	scored := write(t, "c.jsonl", row(1, "[0.1, 0.9]"), row(2, "[0.6, 0.6]"), row(3, "[0.35, 0.35]"), row(3, "[0.35, 0.35]"))
	for _, c := range []struct{ flags, answer string }{
		{"", "3"},
		{"--aggregate product", "2"},
		{"--strategy best-of-n", "2"},
		{"--strategy best-of-n --aggregate last", "1"},
	} {
		p := succeed(t, "solve --candidates", scored, c.flags)
		assert.Contains(t, p.stdout.String(), `"final_answer":"`+c.answer+`"`, c.flags)
		assert.Contains(t, p.stdout.String(), `"own":`+c.answer, "the selected sample's columns")
		assert.NotContains(t, p.stdout.String(), `"correct"`)
		assert.NotContains(t, p.stderr.String(), "device:")
	}
}

func TestAVoteThatStopsEarlySelectsTheSameAnswers(t *testing.T) {
	t.Parallel()
	vote := func(confidence string) (answers []string, tokens int) {
		out := tempPath(t, "rows")
		e := summary[solve.Evaluation](t, "eval --dtype f32 --strategy vote --samples 12 --limit 24 --model", tinyModel(t),
			"--data", sumProblems(t), shortCompletions, "--out", out, "--vote-confidence", confidence)
		return column[string](t, out, "final_answer"), *e.Tokens
	}
	fullAnswers, fullTokens := vote("0")
	decidedAnswers, decidedTokens := vote("1")
	_, likelyTokens := vote("0.9")
	assert.Equal(t, fullAnswers, decidedAnswers)
	assert.Less(t, decidedTokens, fullTokens)
	assert.Less(t, likelyTokens, decidedTokens)
}

func TestBeamSearchWritesWholeSolutionsAndIsComparedWithAVote(t *testing.T) {
	t.Parallel()
	rewardModel := processRewardModel(t)
	flags := []any{"--strategy beam --model", tinyModel(t), "--reward-model", rewardModel, shortCompletions}
	selected := tempPath(t, "selected")
	e := summary[solve.Evaluation](t, "eval --data", sumProblems(t), "--out", selected, flags)
	sampled := tempPath(t, "scored")
	succeed(t, "score --reward-model", rewardModel, "--data", sampledSolutions(t), "--out", sampled)

	meanScore := func(path string) float64 {
		var scores []float64
		for _, rewards := range column[[]float64](t, path, "step_rewards") {
			scores = append(scores, slices.Min(rewards))
		}
		return stats.Mean(scores)
	}
	assert.Greater(t, meanScore(selected), meanScore(sampled), "so small a reward model cannot tell right from wrong, but the search must raise its scores")
	assert.NotEqual(t, e.Curve[3].Tokens, e.Tokens)

	texts := column[string](t, selected, "completion")
	rewards := column[[]float64](t, selected, "step_rewards")
	for i, steps := range column[[]string](t, selected, "completions") {
		assert.Regexp(t, `^Step 1: .*\nStep 2: .*\nThe answer is: \d+$`, texts[i])
		assert.Len(t, rewards[i], len(steps))
	}

	question := write(t, "q.jsonl", `{"question": "1+1+1?"}`)
	assert.Regexp(t, `"final_answer":"\d+"`, stdoutOf(t, "solve --beam-depth 1 --data", question, flags))
	assert.Regexp(t, `"completion":"Step 1: \d+",`, stdoutOf(t, "solve --data", question, []string{"--stop", "\nStep 2"}, flags))
}
