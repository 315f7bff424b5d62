package grade_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
)

func TestARowsVerdictIsItsOwnOrElseTheGraders(t *testing.T) {
	row := data.NewRow().With("question", "q").With("completion", "#### 4")
	right, wrong := &data.Verdict{Correct: true, Reward: 1}, &data.Verdict{}
	for i, c := range []struct {
		row  data.Row
		want *data.Verdict
	}{
		{row.With("answer", "4.0"), right},
		{row.With("answer", "5"), wrong},
		{row.With("answer", "5").With("correct", true), right},
		{row.With("answer", "4").With("finish_reason", "length"), wrong},
		{row.With("correct", true).With("finish_reason", "length"), wrong},
		{row.With("answer", ""), nil},
	} {
		sample, err := grade.ParseSample(c.row)
		require.NoError(t, err)
		assert.Equal(t, c.want, sample.Verdict, "row %d", i)
	}
	_, err := grade.ParseSample(row)
	assert.ErrorContains(t, err, `no "answer" to grade by`)
	_, err = grade.ParseSample(row.With("correct", "yes"))
	assert.ErrorContains(t, err, `"correct" is "yes"`)
}
