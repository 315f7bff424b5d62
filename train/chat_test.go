package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChatAnswersAsSolveDoes(t *testing.T) {
	t.Parallel()
	solved := tempPath(t, "solved.jsonl")
	succeed(t, "solve --model", tinyModel(t), "--data", write(t, "q.jsonl", `{"question": "1+2+3?"}`, `{"question": "3+0+1?"}`), shortCompletions, "--out", solved)
	answers := column[string](t, solved, "completion")
	require.NotEqual(t, answers[0], answers[1])

	scored := stdoutOf(t, "chat 1+2+3? --model", tinyModel(t), "--reward-model", processRewardModel(t))
	assert.Regexp(t, `^\Q`+answers[0]+`\E\n\nreward  step\n  [01]\.\d\d  Step 1: \d\n  [01]\.\d\d  Step 2`, scored)

	talk := command(t.Context(), "chat --model", tinyModel(t))
	talk.Stdin = strings.NewReader("\ufeff1+2+3?\r\n\r\n3+0+1?\r\n" + strings.Repeat("x", 120))
	require.Error(t, talk.Run())
	assert.Equal(t, answers[0]+"\n"+answers[1]+"\n", talk.stdout.String(), "an empty line starts again")
	assert.Contains(t, talk.stderr.String(), "context of 128 tokens is full", "the last line alone would fit")
}
