// Package search chooses among a model's solutions. It never sees the gold answer.
package search

import "slices"

// Vote returns the index of the first answer in the largest class of equal answers. Ties go to the
// class that appeared first. Empty answers abstain; if all do, it returns -1.
func Vote(answers []string, equal func(a, b string) bool) int {
	type class struct{ first, votes int }
	var classes []class
	for i, answer := range answers {
		if answer == "" {
			continue
		}
		if c := slices.IndexFunc(classes, func(c class) bool { return equal(answers[c.first], answer) }); c >= 0 {
			classes[c].votes++
		} else {
			classes = append(classes, class{i, 1})
		}
	}
	if len(classes) == 0 {
		return -1
	}
	return slices.MaxFunc(classes, func(a, b class) int { return a.votes - b.votes }).first
}
