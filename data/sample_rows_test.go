package data_test

import (
	"math/rand"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
)

func lineOf(t *testing.T, row data.Row) string {
	var line strings.Builder
	require.NoError(t, data.WriteRows(&line, []data.Row{row}))
	return strings.TrimSpace(line.String())
}

func TestASamplesRowReplacesAnEarlierSamplesColumnsAndKeepsTheUsers(t *testing.T) {
	row := data.NewRow().With("question", "What is 2+2?").With("level", 3).With("labels", []bool{true}).With("stand_in", true).With("answer", "4")
	problem, err := data.ParseProblem(row)
	require.NoError(t, err)
	sample := problem.Sample(data.Response{Steps: []string{"a\n", "b"}})
	sample.Tokens = &data.Tokens{Count: 3}
	const kept = `{"question":"What is 2+2?","level":3,"answer":"4","problem_id":"0a2c00a591721783",`
	assert.Equal(t, kept+`"completion":"a\nb","completions":["a\n","b"],"finish_reason":"length","completion_tokens":3,"correct":false}`, lineOf(t, sample.VerifiedRow()))

	read, err := data.ParseSample(sample.VerifiedRow())
	require.NoError(t, err)
	assert.Equal(t, kept+`"prompt":"What is 2+2?"}`, lineOf(t, read.PromptRow()))
}

func TestASampleSurvivesItsRow(t *testing.T) {
	problem, err := data.ParseProblem(data.NewRow().With("question", "q").With("answer", "1"))
	require.NoError(t, err)
	property := func(text string, finished, fallback bool) bool {
		response := data.Response{Steps: []string{"First.\n" + text + "\n\nLast."}, Finished: finished}
		sample := problem.Sample(response.Resplit(data.LineSteps))
		sample.Fallback = fallback
		read, err := data.ParseSample(sample.VerifiedRow())
		return err == nil && slices.Equal(sample.Response.Steps, read.Response.Steps) &&
			read.Response.Finished == finished && read.Fallback == fallback && read.Prompt.ID() == problem.Prompt.ID()
	}
	assert.NoError(t, quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1))}))
}

func TestARowsOwnStepsAreNeverCutAgain(t *testing.T) {
	solution, err := data.ParseSolution(data.NewRow().With("question", "q").With("completion", "a\nb\n\nc"))
	require.NoError(t, err)
	assert.Len(t, solution.SplitBy(data.LineSteps).Response.Steps, 3)

	solution, err = data.ParseSolution(solution.StepsRow())
	require.NoError(t, err)
	assert.Equal(t, []string{"a\nb\n\n", "c"}, solution.SplitBy(data.LineSteps).Response.Steps)
}

func TestFindingsGoWithTheSolutionThatTheyDescribed(t *testing.T) {
	problem := data.NewRow().With("question", "q").With("final_answer", "4").With("f1", 1).With("labelled_by", "model")
	for row, stay := range map[*data.Row]bool{&problem: true, new(problem.With("completion", "old")): false} {
		written := data.Problem{Row: *row}.Sample(data.Response{Steps: []string{"new"}}).VerifiedRow()
		for _, column := range []string{"final_answer", "f1", "labelled_by"} {
			assert.Equal(t, stay, written.Has(column), column)
		}
	}
}
