package task

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheFirstErrorIsTheFirstWrongResult(t *testing.T) {
	const worked = "Step 1: 2 + 3 = 5\nStep 2: 5 * 2 = 10\nThe answer is: 10"
	for solution, wanted := range map[string]int{
		"Step 1: 3 + 2 = 5|Step 2: 5 + 5 = 10.|The answer is: 10": -1,
		"Step 1: 2 + 3 = 5|Step 2: 5 * 2 = 11|The answer is: 10":  1,
		"Step 1: 2 + 3 = 5|Step 2: 5 * 2 = 10":                    1,
		"no number":                                               0,
		"5|10|10|10":                                              3,
	} {
		assert.Equal(t, wanted, FirstError(worked, strings.Split(solution, "|")), solution)
	}
}
