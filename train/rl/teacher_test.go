package rl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/policy"
)

func TestATeacherMustHaveTheStudentsTokenizer(t *testing.T) {
	trainedOn := func(text string) *policy.Checkpoint {
		dir := t.TempDir()
		require.NoError(t, data.TrainTokenizer(dir, []string{text, text, text}, 262))
		encoder, err := data.NewEncoder(dir, data.Format{})
		require.NoError(t, err)
		return &policy.Checkpoint{Encoder: encoder}
	}
	student := trainedOn("abcdefghijkl")
	assert.NoError(t, checkTeacher(trainedOn("abcdefghijkl"), student))
	assert.ErrorContains(t, checkTeacher(trainedOn("mnopqrstuvwx"), student), "another tokenizer")
}
