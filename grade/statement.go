package grade

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"fullstep/grade/internal/notation"
)

// statementLink is what joins a keyword to its value.
var statementLink = regexp.MustCompile(`^s?[*_]*(?:(?: to [a-z ]{1,30}?)? (?:is|are|would be|will be|should be|must be)\b[*_ ]*:?|[ *_]*[:=：]|[ *_]*\r?\n|[是为][:：]?)(?:[*_]+\s)?\s*`)

// These introduce a statement of the answer, or of an option.
var (
	answerKeywords = []string{"answer", "答案", chineseSoChoose}
	optionKeywords = []string{" correct option", " correct choice", " best option", " best choice"}
)

const chineseSoChoose = "故选" // which needs no link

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

// lastStatement returns the value of the last "the answer is x" or "Answer: x", and whether that called itself final.
// Without one it takes "the correct option is C", but not "the best option is to buy 3".
func lastStatement(text string) (answer string, final bool) {
	if answer, final = lastStatementBy(answerKeywords, text); answer != "" || !containsAny(text, "ption", "hoice") {
		return answer, final
	}
	option, _ := lastStatementBy(optionKeywords, " "+strings.NewReplacer("\n", "\n ", "**", " ").Replace(text))
	if _, isChoice := parseChoice(option); isChoice || isValue(option) {
		return option, false
	}
	return "", false
}

// lastStatementBy lets a remark on the answer yield to an earlier statement of it.
func lastStatementBy(keywords []string, text string) (answer string, final bool) {
	lower := lowerASCII(text)
	limit := len(text)
	for range mostRetries {
		start, keyword := lastKeyword(keywords, lower[:limit])
		if start < 0 {
			break
		}
		limit = start
		after := start + len(keyword)
		if value, isJSON := jsonValue(text, start, after); isJSON {
			return statedValue(value), false
		}
		link := statementLink.FindString(lower[after:min(after+100, len(text))])
		if link == "" && keyword != chineseSoChoose {
			continue
		}
		rest := text[after+len(link):]
		sentence := firstSentence(rest)
		if hedge := hedgeInNextSentence.FindString(rest[len(sentence):]); hedge != "" {
			return changedMark + sentence + hedge + changedMark, false
		}
		goesOn := hasDigit(rest[len(sentence):])
		lead := lower[max(0, start-30):start]
		isFinal := strings.HasSuffix(lower[:start], "final ")
		// A bare "Answer:" may head a whole solution, whose first sentence is not its result.
		isHeading := !isFinal && link != "" && strings.Trim(link, " *_:\r\n") == "" && goesOn && !isValue(unwrap(sentence))
		switch words := unwrap(sentence); {
		case isHeading && !statedChoice.MatchString(words):
		case retraction.MatchString(words) && condition.MatchString(lead):
		case disowned.MatchString(lead) && !goesOn:
			return changedMark + strings.ToValidUTF8(text[start-len(lead):after], "") + link + words + changedMark, false
		case retraction.MatchString(words) && goesOn:
			return "", false
		case retraction.MatchString(words):
			return changedMark + words + changedMark, isFinal
		case remark.MatchString(words):
			if answer == "" && hasDigit(words) { // in case nothing earlier states one
				answer = statedValue(sentence)
			}
		default:
			if value := statedValue(sentence); value != "" {
				return value, isFinal
			}
		}
	}
	return answer, false
}

var (
	retraction = regexp.MustCompile(`(?i)^(?:wrong|incorrect|not (?:right|correct))\b`)
	condition  = regexp.MustCompile(`\b(?:if|whether|in case) (?:this|that|my|the) $`)
	disowned   = regexp.MustCompile(`\b(?:not (?:think|believe)(?: that)? the|wrong|incorrect) $`)

	hedgeInNextSentence = regexp.MustCompile(`^\. Or (?:maybe |perhaps )?(?:\(?[A-J]\)?|-?\d+)\.?\s*$`)

	remark = regexp.MustCompile(`(?i)^(?:indeed |also |clearly |therefore |very )?(?:(?:correct|reasonable|valid|consistent|verified|confirmed|helpful|useful|clear|` +
		`divisible|an? (?:multiple|factor|divisor)|rounded|expressed|given in|as follows|the same|the following)\b|(?:right|below)$)`)
)

func lastKeyword(keywords []string, lower string) (start int, keyword string) {
	start = -1
	for _, candidate := range keywords {
		if at := lastIndex(lower[start+1:], candidate); at >= 0 {
			start += 1 + at
			keyword = candidate
		}
	}
	return start, keyword
}

// jsonValue reads the value of a key such as "answer" or "final_answer", which ends at keyEnd.
func jsonValue(text string, keyword, keyEnd int) (value string, found bool) {
	rest, isKey := strings.CutPrefix(text[keyEnd:], `":`)
	var raw json.RawMessage
	if !isKey || !strings.Contains(text[:keyword], "{") || json.NewDecoder(strings.NewReader(rest)).Decode(&raw) != nil {
		return "", false
	}
	if json.Unmarshal(raw, &value) != nil {
		value = string(raw)
	}
	return value, true
}

// chineseClauseEnd leaves a comma alone if a value or "or" follows it.
var chineseClauseEnd = regexp.MustCompile(`。|，[^\P{Han}或也不]`)

// firstSentence ends at a full stop or a line's end, but not inside displayed mathematics.
func firstSentence(text string) string {
	text = text[:min(len(text), notation.Longest+1)]
	for _, pair := range [][2]string{{`\[`, `\]`}, {"$$", "$$"}} {
		if rest, ok := strings.CutPrefix(text, pair[0]); ok && strings.Contains(rest, pair[1]) {
			return text[:strings.Index(rest, pair[1])+4]
		}
	}
	text, _, _ = strings.Cut(text, "\n")
	if end := chineseClauseEnd.FindStringIndex(text); end != nil {
		text = text[:end[0]]
	}
	for i := 1; i+2 < len(text); i++ {
		if strings.HasPrefix(text[i:], ".** ") || text[i:i+2] == ". " && text[i+2] != '$' && text[i+2] != '\\' && !strings.HasSuffix(text[:i], "right") {
			return text[:i]
		}
	}
	return text
}

// statedValue takes the value out of the sentence that states it, or returns "" if it has none.
func statedValue(sentence string) string {
	sentence = unwrap(sentence)
	if len(sentence) > notation.Longest {
		return ""
	}
	if match := statedChoice.FindStringSubmatch(sentence); match != nil {
		return cmp.Or(match[1], sentence)
	}
	if isValue(sentence) || isBareFormula(sentence) {
		return bare(sentence)
	}
	values := findValues(sentence)
	if len(values) == 0 {
		if len(strings.Fields(sentence)) > 5 || strings.HasPrefix(sentence, "not ") {
			return ""
		}
		return sentence
	}
	value, found := mainValue(sentence, values)
	if !found || hedges.MatchString(sentence) {
		return sentence
	}
	return aroundStated.read(sentence, value)
}

// mainValue picks among a sentence's values: "3 pens at $2 = $6" ends in its result, and "6, the cost of 3 pens" begins with it.
func mainValue(sentence string, values []span) (value span, found bool) {
	first, last := values[0], values[len(values)-1]
	if len(values) == 1 {
		return first, true
	}
	gap := sentence[first.end:values[1].start]
	if strings.HasSuffix(strings.TrimRight(sentence[:last.start], `$\ `), "=") && !strings.Contains(gap, "(") {
		return last, true
	}
	if strings.Trim(sentence[:first.start], `$\€£ `) == "" && explanation.MatchString(gap) {
		return first, true
	}
	for _, emphasis := range []string{" is ", " are ", " be ", " total of "} {
		if before, _, ok := cutLast(sentence[:last.start], emphasis); ok && len(before) >= values[len(values)-2].end {
			return last, true
		}
	}
	return span{}, false
}

var (
	hedges       = regexp.MustCompile(`(?i)\b(?:not|or|between|either|(?:more|less|greater|fewer) than [$\d])`)
	explanation  = regexp.MustCompile(` \(|\b(?:for|in|after|because|since|which|as|when|per|every|each|over|on|at|from|with)\b`)
	latexCommand = regexp.MustCompile(`\\[A-Za-z{]`)
)

// isBareFormula reports whether the text is LaTeX without delimiters and without prose. It is then one answer, even if it cannot be parsed.
func isBareFormula(text string) bool {
	return latexCommand.MatchString(text) && findFormulas(text) == nil && !hasProse(text)
}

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
