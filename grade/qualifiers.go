package grade

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"fullstep/grade/internal/notation"
)

// The words around a value can take it back or change it: "not 12", "11 or 12", "4 and a half". A solution that
// has such words gives the whole phrase as its answer, which then equals no bare value.

// qualifiers is the patterns of such words, for one way of giving an answer.
type qualifiers struct{ before, after *regexp.Regexp }

const (
	someValue = `[-(]?(?:\d|\\(?:boxed|d?frac|sqrt))`

	negatedBefore = `(?:\bnot|n['’]t|\bcannot|\bnever|\bneither|\bnor)(?: (?:be|equal|equals|to|exactly|really|actually|even|quite))*|\bnot (?:think|believe) it is` +
		`|\b(?:anything|everything|all) but|\bexcept(?: for)?|\bother than|\brather than|\binstead of|≠|!=|\\neq?|不是|不等于|并非`
	// After a calculation, as in "30 + 160, or 190", the "or" gives its result.
	hedgedBefore = `(?:^|\b[a-z]+,? |[=:] ?)-?\d[\d.,/]*%?(?: [a-z]+)?,? (?:or|and/or|maybe|perhaps|possibly)(?: (?:maybe|perhaps|possibly|even|else))?` +
		`|\d或者?|\bbetween [^.]{1,20} and`
	changedBefore = `\b(?:root|square|cube|half|third|quarter|reciprocal|inverse|opposite|negative|factorial|log|logarithm) of|\bis an? (?:multiple|factor|divisor|power) of` +
		`|\b(?:twice|divisible by)|\d (?:plus|minus|times|over|divided by|to the(?: power of)?)`
	strictBoundBefore = `\b(?:more|less|greater|fewer|larger|smaller|bigger|higher|lower) than(?: or equal to)?|\b(?:is|are|be|was) (?:just |well )?(?:over|under|above|below)|[大小]于` +
		`|(?:^|[^<\w/])[a-z][<>]|[\w)] [<>]` // which leaves out arrows, tags, quotations and GSM8K's <<9*2=18>>
	// boundBefore is at the start of a statement, since "The answer is that she needs at least 5" answers 5.
	boundBefore = `^(?:just |well )?(?:over|under|above|below|beyond|unlike|at (?:least|most)|up to|[<>]|an? (?:multiple|factor|divisor|power) of)|[≤≥]|至[少多]|\d (?:to|through)`

	hedgedAfter = `(?: [a-z]+)?[,;]? ?\(?(?:or|and/or|或者?|maybe|perhaps|possibly)(?: (?:maybe|perhaps|possibly|even|else|it is))? ?` + someValue +
		`|,? or (?:more|less|fewer|higher|lower|greater|above|below|so|not)\b| is (?:wrong|incorrect|not (?:right|correct|the answer))\b`
	changedAfter = ` and (?:an?|one|two|three) (?:half|thirds?|quarters?|fourths?|fifths?)\b` +
		`| (?:squared|cubed)(?:$|[^ a-z]| (?:is|and|so|in|which)\b)` + // but "5 squared metres" is an area
		`| (?:factorial|halves|thirds|fourths|(?:fif|six|seven|eigh|nin|ten|hundred|thousand)ths|hundred|trillion)\b` +
		`| (?:plus|minus|times|over|divided by|to the(?: power of)?) (?:\d+ ?(?:$|[.,;]|(?:st|nd|rd|th)\b)|pi\b)|[万亿]|的[平立]方|又`
)

func newQualifiers(before, after string) qualifiers {
	return qualifiers{regexp.MustCompile(`(?i)(?:` + before + `) ?$`), regexp.MustCompile(`(?i)^(?:` + after + `)`)}
}

// The clearer an answer is marked, the fewer words can take it back: "she needs at least \boxed{5}" answers 5, and
// so does "she needs at least 5". But "the answer is at least 5" does not.
var (
	aroundBox       = newQualifiers(negatedBefore+`|(?:^|\b[a-z]+ )-?\d[\d.]* or|\d或者?`, hedgedAfter)
	aroundLastValue = newQualifiers(strings.Join([]string{negatedBefore, hedgedBefore, changedBefore, strictBoundBefore}, "|"), hedgedAfter+"|"+changedAfter)
	aroundStated    = newQualifiers(strings.Join([]string{negatedBefore, hedgedBefore, changedBefore, strictBoundBefore, boundBefore}, "|"),
		hedgedAfter+"|"+changedAfter+`| (?:to|through) \d| at (?:least|most)\b`)

	markup = strings.NewReplacer("*", "", "$", "", `\$`, "", `\(`, "", `\)`, "", `\[`, "", `\]`, "", "`", "", `"`, "")
)

// read gives the value's text, or the phrase if the words around it change it.
func (c qualifiers) read(text string, value span) string {
	const reach = 48
	before := text[max(0, value.start-reach):value.start]
	before = markup.Replace(before[strings.LastIndexByte(before, '\n')+1:])
	after, _, _ := strings.Cut(text[value.end:min(len(text), value.end+reach)], "\n")
	after = markup.Replace(after)

	lead := ""
	if !isResult(before) { // the usual case, which needs no search
		lead = c.before.FindString(before)
	}
	trail := c.after.FindString(after)
	if trail != "" && restates(value.text, after, after) {
		trail = ""
	}
	if lead != "" && restates(value.text, after, lead) {
		lead = ""
	}
	if lead+trail == "" {
		return value.text
	}
	return changedMark + strings.ToValidUTF8(lead+value.text+trail, "") + changedMark
}

// isResult reports whether a value follows an equals sign.
func isResult(before string) bool {
	before = strings.TrimRight(before, " ")
	return strings.HasSuffix(before, "=") && !strings.HasSuffix(before, " !=") // 3!=6 is a factorial
}

// changedMark goes around a changed value. No formula has it, so nothing parses the phrase back into its number.
const changedMark = `"`

func isChanged(answer string) bool { return strings.HasPrefix(answer, changedMark) }

var alternative = regexp.MustCompile(`\bor\b`)

// restates reports whether the words only give the value in another form: "0.5, or 1/2", "1/3, or 0.33", or "120 minutes, or 2 hours".
func restates(value, afterValue, words string) bool {
	others := findValues(words)
	if !alternative.MatchString(words) || len(others) != 1 {
		return false
	}
	other := others[0].text
	unit, otherUnit := unitOf(value, afterValue), unitOf(other, words[others[0].end:])
	inAnotherUnit := unit != "" && otherUnit != "" && unit != otherUnit
	return inAnotherUnit || sameNumber(value, other) || rounds(value, other) || rounds(other, value)
}

var nextWord = regexp.MustCompile(`^ \pL+`)

// unitOf is the standard name of a value's unit, which may be the next word, or "".
func unitOf(value, after string) string {
	if quantity := notation.Parse(value + nextWord.FindString(after)); quantity != nil && quantity.Kind == notation.Quantity {
		return quantity.Text
	}
	return ""
}

// rounds reports whether a decimal is a fraction or a formula to its last place.
func rounds(decimal, exact string) bool {
	_, places, _ := strings.Cut(decimal, ".")
	rounded, err := strconv.ParseFloat(decimal, 64)
	parsed := notation.Parse(exact)
	if err != nil || places == "" || parsed == nil || parsed.Kind == notation.Number {
		return false
	}
	value, isReal := new(comparison).Real(parsed)
	return isReal && math.Abs(value-rounded) <= 0.5*math.Pow10(-len(places))
}
