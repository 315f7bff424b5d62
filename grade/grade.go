// Package grade finds a solution's final answer and judges it against the known one.
//
// Its verdicts are rewards, and a policy learns whatever earns them. So where a reading is in doubt
// the verdict is "not equal": a missed right answer costs one sample, while an accepted wrong one
// teaches the mistake. For the same reason a hedge, such as two different boxes side by side, is
// read as a list and matches neither of its parts.
//
// [Extract] looks only at the completion, so it also serves voting, where there is no gold answer.
// [Equal] compares values, not spellings:
//
//	numbers       1,000 = 1e3; 0.5 = \frac12; 0.\overline{3} = 1/3; 0.333333 = 1/3, but 0.33 is not
//	units         5 = 5 cm = 5 centimetres, but not 5 m; 25% = 25 and 25% = 0.25
//	expressions   (x+1)^2 = x^2+2x+1; \sqrt8 = 2\sqrt2
//	equations     x = 3 equals 3; y = 2x+1 equals 4x-2y+2 = 0
//	collections   lists and sets in any order; tuples and matrices in order; 1\pm2 is the list 3, -1
//	intervals     1 < x \le 2 equals (1,2]; unions in any order
//	choices       \text{(C)} = C = (C) 12, and (C) 12 = 12; words, in either case; eight = 8
//	codes         dates, ranges and telephone numbers only as written: 555-1234 is not 556-1235
//
// [Correct] also takes a + b = 57 for 57, and [Explain] gives its reasons.
//
// The work on any answer is bounded, and the functions on texts are safe for concurrent use.
//
// Sampling, labelling, evaluation and on-policy training reach a grader only through a [Verifier], which
// gives each sample a verdict and a reward. [Math] is the grader above. For another task, [Func] makes a
// verifier of a Go function, [Command] of a program in any language, and [Rewards] of several. Call any of them through
// [Verify], which sets the samples' verdicts in place, and takes a truncated sample for wrong.
// [ParseSample] reads a saved sample with its verdict.
package grade

import (
	"regexp"
	"strings"

	"fullstep/grade/internal/notation"
)

// Correct reports whether the completion's final answer equals gold. Gold may itself be a reference
// solution with a marked answer, as GSM8K's and MATH's are.
func Correct(gold, completion string) bool { return Explain(gold, completion).Correct }

// Equal reports whether two final answers mean the same. An empty answer equals nothing.
func Equal(gold, answer string) bool {
	equal, _ := compare(gold, answer)
	return equal
}

// digitGroups is a date, a range or a telephone number, which is not to be worked out as a difference or a quotient.
var digitGroups = regexp.MustCompile(`^\$?(?:\d+(?:-\d+)+|\d+(?:/\d+){2,})\$?\.?$`)

func compare(gold, answer string) (equal bool, reason string) {
	gold = strings.TrimSpace(plain(gold))
	answer = strings.TrimSpace(plain(answer))
	if len(gold) > notation.Longest || len(answer) > notation.Longest {
		return gold == answer, "one is too long to parse, so they are compared as text"
	}
	if first, ok := plainInteger(gold); ok {
		if second, ok := plainInteger(answer); ok {
			return first == second, "they are compared as whole numbers"
		}
	}
	spelling := notation.Spelling(gold)
	switch {
	case spelling == "":
		return false, "the gold answer is empty"
	case spelling == notation.Spelling(answer):
		return true, "they are written alike"
	case digitGroups.MatchString(gold) || digitGroups.MatchString(answer):
		return false, "one is a date, a range or a code, and they are not written alike"
	case sameChoice(gold, answer):
		return true, "they pick the same option"
	}
	first, second := notation.Parse(gold), notation.Parse(answer)
	switch {
	case first == nil:
		return false, "the gold answer cannot be read as mathematics, and they are not written alike"
	case second == nil:
		return false, "the answer cannot be read as mathematics, and they are not written alike"
	}
	return new(comparison).equal(first, second), "they are compared by value"
}

// plainInteger recognises the commonest answer, which has one spelling and needs no parser.
func plainInteger(text string) (string, bool) {
	text = strings.TrimSuffix(strings.TrimSuffix(text, ".00"), ".0")
	digits := strings.TrimPrefix(text, "-")
	return text, text == "0" || digits != "" && digits[0] != '0' && strings.Trim(digits, "0123456789") == ""
}
