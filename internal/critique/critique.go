// Package critique is the form of critique that SFT teaches and that a search reads. It quotes the first wrong step:
//
//	Wrong: 7 - 3 = 5
//
// A small model quotes a step more reliably than it counts steps. It is not asked for a correction: it often
// blames a valid step, and would then spoil it. The search keeps the earlier steps, and samples the rest again.
package critique

import (
	"slices"
	"strings"
)

// NoMistake is the critique of a right solution.
const NoMistake = "No mistake."

const wrongLead = "Wrong: "

// Blame is the critique of a wrong step.
func Blame(step string) string { return wrongLead + strings.TrimSpace(step) }

// Accepts reports whether a critique finds no mistake.
func Accepts(critique string) bool { return strings.TrimSpace(critique) == NoMistake }

// Apply gives the start of the rewrite, which is the steps before the quoted one. It is empty if the critique
// misquotes. A critique in free form quotes nothing.
func Apply(critique string, steps []string) (start string, quotes bool) {
	if !strings.HasPrefix(critique, wrongLead) {
		return "", false
	}
	quoted := slices.IndexFunc(steps, func(step string) bool { return Blame(step) == strings.TrimSpace(critique) })
	return strings.Join(steps[:max(0, quoted)], ""), true
}
