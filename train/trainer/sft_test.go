package trainer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/lists"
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
		parsed, err := Targets{}.Demonstrations(c.row, data.Format{})
		require.NoError(t, err)
		require.Len(t, parsed, 1)
		assert.Equal(t, c.text, parsed[0].Response.Text())
		assert.Equal(t, c.skipped, parsed[0].Skipped)
	}
	parsed, err := Targets{}.Demonstrations(problem, data.Format{})
	require.NoError(t, err)
	assert.Contains(t, parsed[0].Skipped, "no reference solution")
}

func TestTheAnswerLineIsAddedOnlyWhereThePromptAsksForIt(t *testing.T) {
	row := data.NewRow().With("question", "Count the users.").With("solution", "SELECT count(*) FROM users")
	answered := row.With("answer", "n/a")
	own := data.Format{PromptTemplate: "Write SQL: {question}"}
	const written, withLine = "SELECT count(*) FROM users", "SELECT count(*) FROM users\nThe answer is: n/a"
	for i, c := range []struct {
		row    data.Row
		flag   string
		format data.Format
		want   string
	}{
		{answered, "auto", data.Format{}, withLine},
		{answered, "off", data.Format{}, written},
		{answered, "auto", own, written},
		{answered, "on", own, withLine},
		{answered, "auto", data.Format{System: `End with "The answer is: …".`, PromptTemplate: "{question}"}, withLine},
		{answered.Without("question").With("prompt", []data.Message{{Role: "user", Content: "Count."}}), "auto", data.Format{}, written},
		{row, "auto", own, written},
		{row.With("answer", []int{1, 2}), "auto", own, written},
		{row.With("answer", "So 2 <<1+1=2>>\n#### 2"), "auto", own, "So 2\n#### 2"},
	} {
		parsed, err := Targets{AnswerLine: c.flag}.Demonstrations(c.row, c.format)
		require.NoError(t, err, i)
		assert.Empty(t, parsed[0].Skipped, i)
		assert.Equal(t, c.want, parsed[0].Response.Text(), i)
	}
}

func TestAWrongSampleIsComparedWithTheRightOneThatStartsMostLikeIt(t *testing.T) {
	sft := SFT{Learn: []string{"refine"}, RefinePrompts: policy.RefinePrompts{CritiquePrompt: "Why?", RewritePrompt: "Again."}}
	const wrong, far, near = "a\nx\nThe answer is: 4", "z\nThe answer is: 3", "a\nb\nThe answer is: 3"
	rows := []data.Row{sampleRow(wrong), sampleRow(wrong), sampleRow(far), sampleRow(near)}
	demonstrations, err := sft.refinements(testpolicy.Checkpoint(t).Encoder, rows)
	require.NoError(t, err)

	critiques := lists.Map(demonstrations, func(d Demonstration) string { return d.Response.Text() })
	assert.Equal(t, []string{"Wrong: x", "Wrong: x", "No mistake.", "No mistake."}, critiques)
	assert.Equal(t, "user: 1+2?\nassistant: "+wrong+"\nuser: Why?", demonstrations[0].Prompt.String())
}

func TestACritiqueNamesTheFirstStepThatIsLabelledBad(t *testing.T) {
	sft := SFT{Learn: []string{"refine"}, RefinePrompts: policy.RefinePrompts{CritiquePrompt: "Why?", RewritePrompt: "Again."}}
	critiqueWith := func(labels ...bool) string {
		wrong := sampleRow("a\nB\nx\nThe answer is: 4").With("labels", labels)
		demonstrations, err := sft.refinements(testpolicy.Checkpoint(t).Encoder, []data.Row{wrong, sampleRow("a\nb\nc\nThe answer is: 3")})
		require.NoError(t, err)
		return demonstrations[0].Response.Text()
	}
	assert.Equal(t, "Wrong: x", critiqueWith(true, true, false, false), "step 2 is only worded otherwise")
	assert.Equal(t, "Wrong: B", critiqueWith(false, false, false, false), "a right sample has step 1 too")
}
