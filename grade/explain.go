package grade

import (
	"cmp"
	"regexp"
	"strings"

	"fullstep/grade/internal/notation"
)

// Explanation says how [Correct] came to its verdict.
type Explanation struct {
	Gold      string `json:"gold"`      // the gold answer, which may have been taken from a reference solution
	Extracted string `json:"extracted"` // "" if the completion gives no answer
	FoundBy   string `json:"found_by"`  // how it gives it, or why it gives none
	Reason    string `json:"reason"`    // why the two match or do not
	Correct   bool   `json:"-"`
}

// Explain is Correct with its reasons.
func Explain(gold, completion string) Explanation {
	e := Explanation{Gold: GoldAnswer(gold)}
	e.Extracted, e.FoundBy = extract(completion)
	switch {
	case e.Extracted == "":
		e.Reason = "there is no answer to compare"
		return e
	case isChanged(e.Extracted) && !isChanged(e.Gold):
		e.Reason = "the words around the value negate, hedge, bound or change it"
		return e
	}
	e.Correct, e.Reason = compare(e.Gold, e.Extracted)
	if !e.Correct && isResultOf(e.Gold, e.Extracted) {
		e.Correct = true
		e.Reason = "the answer is an equation whose right side is the gold value"
	}
	return e
}

// GoldAnswer is the final answer of a gold that is a whole reference solution, and any other gold as it is.
func GoldAnswer(gold string) string {
	if marked, foundBy := markedAnswer(tail(gold)); foundBy != "" && foundBy != byChoice && !isChanged(marked) {
		return marked
	}
	if isWorkedSolution(gold) {
		return cmp.Or(lastNumber(plain(tail(gold))), gold)
	}
	return gold
}

var sentenceEnd = regexp.MustCompile(`[a-z\d$)][.!](?:\s+[A-Z]|\s*$)`)

// isWorkedSolution takes two sentences or more. One sentence, such as "x is any integer but 3.", may be the answer itself.
func isWorkedSolution(text string) bool {
	const fewestWords = 8
	return len(strings.Fields(text)) >= fewestWords && len(sentenceEnd.FindAllStringIndex(text, 2)) == 2
}

// isResultOf reports whether the answer names what was asked for, as "a + b = 57" does. That goes one way only,
// since 57 is no answer to a problem that asks for the equation.
func isResultOf(gold, answer string) bool {
	if !strings.Contains(answer, "=") || digitGroups.MatchString(gold) {
		return false
	}
	wanted, result := notation.Parse(gold), notation.ParseResult(answer)
	return wanted != nil && result != nil && !wanted.Contains(ofKind(notation.Relation)) && !hasVariable(result) && new(comparison).equal(wanted, result)
}
