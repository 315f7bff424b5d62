package search_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/grade"
	"fullstep/search"
)

func TestEqualAnswersVoteTogetherAndEmptyOnesAbstain(t *testing.T) {
	assert.Equal(t, 3, search.Vote([]string{"", "", "3", "1/2", "", "0.5"}, grade.Equal))
	assert.Equal(t, 0, search.Vote([]string{"1", "2", "2", "1"}, grade.Equal), "a tie goes to the first")
	assert.Equal(t, -1, search.Vote([]string{"", ""}, grade.Equal))
}
