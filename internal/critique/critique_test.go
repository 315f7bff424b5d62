package critique

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARewriteStartsWithTheStepsBeforeTheQuotedOne(t *testing.T) {
	steps := []string{"2 + 5 = 7\n", "7 - 3 = 5\n", "The answer is: 5"}
	for name, c := range map[string]struct {
		critique, start string
		quotes          bool
	}{
		"a middle step":  {Blame(steps[1]), "2 + 5 = 7\n", true},
		"the last step":  {"Wrong: The answer is: 5\n", "2 + 5 = 7\n7 - 3 = 5\n", true},
		"a misquotation": {"Wrong: 7 - 2 = 5", "", true},
		"free form":      {"The second step is wrong.", "", false},
		"no mistake":     {NoMistake, "", false},
	} {
		start, quotes := Apply(c.critique, steps)
		assert.Equal(t, c.start, start, name)
		assert.Equal(t, c.quotes, quotes, name)
	}
}

func TestOnlyTheWholeVerdictAccepts(t *testing.T) {
	assert.True(t, Accepts(" No mistake.\n"))
	assert.False(t, Accepts("No mistake. But step 2 is wrong."))
}
