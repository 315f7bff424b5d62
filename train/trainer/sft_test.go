package trainer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/testpolicy"
	"fullstep/policy"
)

func sampleRow(completion string) data.Row {
	return testpolicy.Problem("1+2?", "3").Row.With("completion", completion)
}

func TestADemonstrationIsARightSampleOrTheReferenceSolution(t *testing.T) {
	problem := testpolicy.Problem("1+2?", "3").Row
	for _, c := range []struct {
		row           data.Row
		text, skipped string
	}{
		{row: problem.With("solution", "Add them."), text: "Add them.\nThe answer is: 3"},
		{row: sampleRow("It is 3.").With("solution", "Add them."), text: "It is 3."},
		{row: sampleRow("It is 4.").With("correct", false), text: "It is 4.", skipped: "that were graded wrong"},
		{row: sampleRow("It is 4.").With("correct", nil), text: "It is 4.", skipped: `whose "correct" is null`},
	} {
		parsed, err := ParseDemonstrations(c.row)
		require.NoError(t, err)
		require.Len(t, parsed, 1)
		assert.Equal(t, c.text, parsed[0].Response.Text())
		assert.Equal(t, c.skipped, parsed[0].Skipped)
	}
	parsed, err := ParseDemonstrations(problem)
	require.NoError(t, err)
	assert.Contains(t, parsed[0].Skipped, "no reference solution")
}

func TestAWrongSampleIsRewrittenAsTheRightOneThatStartsMostLikeIt(t *testing.T) {
	sft := SFT{Learn: []string{"refine"}, RefinePrompts: policy.RefinePrompts{CritiquePrompt: "Why?", RewritePrompt: "Again."}}
	const wrong, far, near = "a\nx\nThe answer is: 4", "z\nThe answer is: 3", "a\nb\nThe answer is: 3"
	rows := []data.Row{sampleRow(wrong), sampleRow(wrong), sampleRow(far), sampleRow(near)}
	demonstrations, err := sft.refinements(testpolicy.Checkpoint(t).Encoder, rows)
	require.NoError(t, err)

	require.Len(t, demonstrations, 6, "a critique and a rewrite of each different sample")
	const critique = "It goes wrong from step 2 on. That step should be: b"
	assert.Equal(t, critique, demonstrations[0].Response.Text())
	assert.Equal(t, near, demonstrations[1].Response.Text())
	assert.Equal(t, "user: 1+2?\nassistant: "+wrong+"\nuser: Why?\nassistant: "+critique+"\nuser: Again.", demonstrations[1].Prompt.String())
	assert.Equal(t, noMistake, demonstrations[2].Response.Text())
	assert.Equal(t, far, demonstrations[3].Response.Text())
}
