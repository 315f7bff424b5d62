package grade

import (
	"regexp"
	"strings"

	"fullstep/grade/internal/notation"
)

// statementLink is what joins the word "answer" to its value.
var statementLink = regexp.MustCompile(`^s?[*_]*(?:(?: to [a-z ]{1,30}?)? (?:is|are|would be|will be|should be)\b[*_ ]*:?|[ *_]*[:=：]|[ *_]*\r?\n)(?:[*_]+\s)?\s*`)

// lowerASCII keeps every byte's offset, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c | 0x20
		}
	}
	return string(lower)
}

// lastStatement returns the value of the last "the answer is x" or "Answer: x", and whether that
// called itself final.
func lastStatement(text string) (answer string, final bool) {
	if !strings.Contains(text, "nswer") && !strings.Contains(text, "NSWER") {
		return "", false
	}
	lower := lowerASCII(text)
	limit := len(text)
	for range mostRetries {
		start := strings.LastIndex(lower[:limit], "answer")
		if start < 0 {
			break
		}
		limit = start
		after := start + len("answer")
		link := statementLink.FindString(lower[after:min(after+100, len(text))])
		if link == "" {
			continue
		}
		final = strings.HasSuffix(lower[:start], "final ")
		rest := text[after+len(link):]
		sentence := firstSentence(rest)
		// A bare "Answer:" may head a whole solution, whose first sentence is not its result.
		heading := !final && strings.Trim(link, " *_:\r\n") == ""
		if heading && hasDigit(rest[len(sentence):]) && !isValue(unwrap(sentence)) {
			continue
		}
		answer = statedValue(sentence)
		if answer != "" {
			return answer, final
		}
	}
	return "", false
}

// firstSentence ends at a full stop or a line's end, but not inside displayed mathematics.
func firstSentence(text string) string {
	text = text[:min(len(text), notation.Longest+1)]
	for _, pair := range [][2]string{{`\[`, `\]`}, {"$$", "$$"}} {
		if rest, ok := strings.CutPrefix(text, pair[0]); ok && strings.Contains(rest, pair[1]) {
			return text[:strings.Index(rest, pair[1])+4]
		}
	}
	text, _, _ = strings.Cut(text, "\n")
	for i := 1; i+2 < len(text); i++ {
		if strings.HasPrefix(text[i:], ".** ") || text[i:i+2] == ". " && text[i+2] != '$' && text[i+2] != '\\' && !strings.HasSuffix(text[:i], "right") {
			return text[:i]
		}
	}
	return text
}

var remarks = regexp.MustCompile(`(?i)^(?:(?:in)?correct|right|wrong|as follows|below|not\b.*|the same|the following|reasonable|valid|consistent)$`)

// statedValue takes the value out of the sentence that states it, or returns "" if it has none.
func statedValue(sentence string) string {
	sentence = unwrap(sentence)
	if len(sentence) > notation.Longest {
		return ""
	}
	if isValue(sentence) {
		return bare(sentence)
	}
	values := findValues(sentence)
	switch {
	case len(values) == 0:
		if len(strings.Fields(sentence)) > 5 || remarks.MatchString(sentence) {
			return ""
		}
		return sentence
	case hedges.MatchString(sentence) || choiceLabel.MatchString(sentence):
		return sentence
	case len(values) == 1:
		return values[0].text
	}
	// "3 pens at $2 = $6" ends in its result, and "6, the cost of 3 pens" begins with it.
	last := values[len(values)-1]
	gap := sentence[values[0].end:values[1].start]
	if strings.HasSuffix(strings.TrimRight(sentence[:last.start], `$\ `), "=") && !strings.Contains(gap, "(") {
		return last.text
	}
	if strings.Trim(sentence[:values[0].start], `$\€£ `) == "" && explanation.MatchString(gap) {
		return values[0].text
	}
	for _, emphasis := range []string{" is ", " are ", " be ", " total of "} {
		if before, _, ok := cutLast(sentence[:last.start], emphasis); ok && len(before) >= values[len(values)-2].end {
			return last.text
		}
	}
	return sentence
}

var (
	hedges      = regexp.MustCompile(`(?i)\b(?:not|or|between|either|(?:more|less|greater|fewer) than [$\d])`)
	choiceLabel = regexp.MustCompile(`^\(?[A-E][).:] `)
	explanation = regexp.MustCompile(` \(|\b(?:for|in|after|because|since|which|as|when|per|every|each|over|on|at|from|with)\b`)
)

// isValue reports whether the text is mathematics, with at most a unit after it.
func isValue(text string) bool {
	parsed := notation.Parse(text)
	return parsed != nil && (parsed.Kind == notation.Relation || !parsed.Contains(ofKind(notation.Words)))
}

// unwrap removes emphasis and the closing punctuation.
func unwrap(text string) string {
	text = strings.TrimSpace(text)
	if strings.Count(text, "**")%2 == 0 && strings.Contains(" "+text, " **") || strings.HasPrefix(text, "**") {
		text = strings.ReplaceAll(text, "**", "")
	}
	return strings.TrimRight(strings.TrimLeft(text, "*`\" "), "*`\".,:; \r")
}

var decoratedNumber = regexp.MustCompile(`^\\?[$€£]? ?(-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?)\$?$`)

// bare gives a number without its currency sign and separators, and a formula without its delimiters.
func bare(text string) string {
	if match := decoratedNumber.FindStringSubmatch(text); match != nil {
		return strings.ReplaceAll(match[1], ",", "")
	}
	if formulas := findFormulas(text); len(formulas) == 1 && formulas[0].end-formulas[0].start == len(text) {
		return formulas[0].text
	}
	return text
}

var markdownHeading = regexp.MustCompile(`^\**(?:\d+[.):]\**\s|[A-Za-z]{2})`)

// hashedAnswer returns x from the first "#### x", which ends a GSM8K solution. The same marks
// begin a Markdown heading, but that is words with more text below.
func hashedAnswer(text string) string {
	for range mostRetries {
		_, after, found := strings.Cut(text, "####")
		if !found {
			break
		}
		var line string
		line, text, _ = strings.Cut(strings.TrimLeft(after, "# "), "\n")
		if strings.TrimSpace(text) != "" && markdownHeading.MatchString(line) || strings.Contains(lowerASCII(line), "answer") {
			continue
		}
		if answer := statedValue(firstSentence(line)); answer != "" {
			return answer
		}
	}
	return ""
}

// labelledLastLine returns x from a last line "A: x". Earlier, that label may begin a list or a solution.
func labelledLastLine(text string) string {
	text = strings.TrimSpace(text)
	line, ok := strings.CutPrefix(text[strings.LastIndexByte(text, '\n')+1:], "A:")
	if !ok || firstSentence(line) != line {
		return ""
	}
	return statedValue(line)
}
