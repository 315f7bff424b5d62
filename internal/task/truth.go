package task

import (
	"regexp"
	"strings"
)

var lastNumber = regexp.MustCompile(`(-?\d+)\D*$`)

// FirstError is the index of an arithmetic solution's first step whose result is not the reference solution's,
// or -1 if there is none. A solution that stops short errs in its last step.
func FirstError(reference string, steps []string) int {
	result := func(step string) string {
		match := lastNumber.FindStringSubmatch(step)
		if match == nil {
			return ""
		}
		return match[1]
	}
	right := strings.Split(reference, "\n")
	for i, step := range steps {
		if i == len(right) || result(step) != result(right[i]) {
			return i
		}
	}
	if len(steps) < len(right) {
		return len(steps) - 1
	}
	return -1
}
