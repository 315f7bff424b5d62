package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
)

func TestRefinePromptsComeFromTheUserThenTheModelThenTheDefaults(t *testing.T) {
	checkpoint := testpolicy.Checkpoint(t)
	checkpoint.RefinePrompts = policy.RefinePrompts{CritiquePrompt: "saved critique", RewritePrompt: "saved rewrite"}
	prompts, err := policy.RefinePrompts{CritiquePrompt: "own critique"}.For(checkpoint)
	require.NoError(t, err)
	assert.Equal(t, 3, prompts.SummarySize)

	problem := data.Prompt{Question: "q"}
	conversation := []data.Message{
		{Role: "user", Content: "q"},
		{Role: "assistant", Content: "solution"},
		{Role: "user", Content: "own critique"},
		{Role: "assistant", Content: "critique"},
		{Role: "user", Content: "saved rewrite"},
	}
	assert.Equal(t, conversation[:3], prompts.Critique(checkpoint.Encoder, problem, "solution").Messages)
	assert.Equal(t, conversation, prompts.Rewrite(checkpoint.Encoder, problem, "solution", "critique").Messages)

	summary := prompts.Summary(problem, []string{"a", "b", "c", "d"}).Question
	assert.Contains(t, summary, "Attempt 3:\nc")
	assert.NotContains(t, summary, "Attempt 4")

	_, err = policy.RefinePrompts{SummaryPrompt: "{question}"}.For(checkpoint)
	assert.ErrorContains(t, err, "--summary-prompt lacks {solutions}")
}

func TestANegativeSummarySizeIsRefused(t *testing.T) {
	_, err := policy.RefinePrompts{SummarySize: -1}.For(testpolicy.Checkpoint(t))
	assert.ErrorContains(t, err, "--summary-size")
}
