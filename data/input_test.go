package data_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
)

func TestADigestIsOfTheRowsReadAndNotOfTheirFile(t *testing.T) {
	read := func(text string, in data.Input) ([]data.Problem, string) {
		in.Data = filepath.Join(t.TempDir(), "rows.jsonl")
		require.NoError(t, os.WriteFile(in.Data, []byte(text), 0o644))
		problems, digest, err := data.ReadProblems(t.Context(), in)
		require.NoError(t, err)
		return problems, digest
	}
	const answered, unanswered = `{"question":"a","answer":"1"}` + "\n", `{"question":"b","answer":""}` + "\n"
	_, alone := read(answered, data.Input{})
	_, limited := read(`{ "question": "a", "answer": "1" }`+"\n"+unanswered, data.Input{Limit: 1})
	problems, both := read(answered+unanswered, data.Input{})
	assert.Equal(t, alone, limited)
	assert.NotEqual(t, alone, both)
	assert.Len(t, problems, 1, "a problem without an answer is left out")
}
