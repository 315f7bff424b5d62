// Package critique is the form of critique that SFT teaches and that a search reads. It quotes the first
// wrong step and redoes it:
//
//	Wrong: 7 - 3 = 5
//	Right: 7 - 3 = 4
//
// A small model quotes a step more reliably than it counts steps. It also spoils the valid steps when it writes
// a whole solution again, so the program keeps those, and the model only goes on from the corrected one.
package critique

import (
	"slices"
	"strings"
)

// NoMistake is the critique of a right solution.
const NoMistake = "No mistake."

const (
	wrongLead = "Wrong: "
	rightLead = "\nRight: "
)

// Correction is the critique of a wrong step. The right step keeps the separator that follows it.
func Correction(wrong, right string) string {
	return wrongLead + strings.TrimSpace(wrong) + rightLead + right
}

// Accepts reports whether a critique finds no mistake.
func Accepts(critique string) bool { return strings.TrimSpace(critique) == NoMistake }

// Apply gives the start of the rewrite: the steps before the quoted one, and then its correction. The start is
// empty if the critique misquotes, or stops short. A critique in free form is no correction.
func Apply(critique string, steps []string) (start string, isCorrection bool) {
	rest, isCorrection := strings.CutPrefix(critique, wrongLead)
	wrong, right, isWhole := strings.Cut(rest, rightLead)
	quoted := slices.IndexFunc(steps, func(step string) bool { return strings.TrimSpace(step) == strings.TrimSpace(wrong) })
	if !isCorrection || !isWhole || quoted < 0 {
		return "", isCorrection
	}
	return strings.Join(steps[:quoted], "") + right, true
}
