package critique

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARewriteStartsWithTheValidStepsAndTheCorrection(t *testing.T) {
	steps := []string{"2 + 5 = 7\n", "7 - 3 = 5\n", "The answer is: 5"}
	for name, c := range map[string]struct {
		critique, start string
		isCorrection    bool
	}{
		"a middle step":  {Correction(steps[1], "7 - 3 = 4\n"), "2 + 5 = 7\n7 - 3 = 4\n", true},
		"the first step": {Correction(steps[0], "2 + 6 = 8\n"), "2 + 6 = 8\n", true},
		"a misquotation": {Correction("7 - 2 = 5", "7 - 3 = 4\n"), "", true},
		"stops short":    {"Wrong: 7 - 3 = 5", "", true},
		"free form":      {"The second step is wrong.", "", false},
		"no mistake":     {NoMistake, "", false},
	} {
		start, isCorrection := Apply(c.critique, steps)
		assert.Equal(t, c.start, start, name)
		assert.Equal(t, c.isCorrection, isCorrection, name)
	}
}

func TestOnlyTheWholeVerdictAccepts(t *testing.T) {
	assert.True(t, Accepts(" No mistake.\n"))
	assert.False(t, Accepts("No mistake. But step 2 is wrong."))
}
