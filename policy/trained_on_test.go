package policy_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/data"
	"fullstep/policy"
)

func TestAProblemSetKnowsItsProblemsInAnySpelling(t *testing.T) {
	one := policy.ProblemSet{}.With(data.Prompt{Question: "Two and two?"})
	more := one.With(data.Prompt{Question: "b"}, data.Prompt{Question: "a"}, data.Prompt{Text: "TWO and\ntwo?"})
	assert.Len(t, more, 3)
	assert.True(t, slices.IsSorted(more))
	assert.True(t, more.Contains(data.UserTurn("two and two ?")))
	assert.False(t, more.Contains(data.Prompt{Question: "Two and three?"}))
	assert.False(t, one.Contains(data.Prompt{Question: "a"}), "With leaves its receiver alone")
}
