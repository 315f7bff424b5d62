package grade

import (
	"regexp"
	"slices"
	"strings"

	"fullstep/grade/internal/notation"
)

// A span is a value within prose.
type span struct {
	start, end int
	text       string
}

// lastNumber returns the last number or formula of an unmarked solution.
func lastNumber(text string) string {
	last := strings.LastIndexAny(text, "0123456789")
	if last < 0 {
		last = max(len(text)-1, 0)
	}
	// Only its paragraph is searched, and of a long one only the end.
	start := max(strings.LastIndex(text[:last], "\n\n"), 0)
	if last-start > notation.Longest {
		start = last - notation.Longest
		start += max(strings.IndexByte(text[start:last], '\n'), 0)
	}
	text = text[start:min(len(text), last+200)]
	values := findValues(text)
	if len(values) == 0 {
		return ""
	}
	// "…so there are 5 values of $x$" answers 5.
	index := len(values) - 1
	for index > 0 && !hasDigit(values[index].text) && len(values[index].text) < 3 {
		index--
	}
	if bold, found := onlyBold(text, values[:index+1]); found {
		return aroundLastValue.read(text, bold)
	}
	return aroundLastValue.read(text, values[index])
}

// onlyBold finds the one value in bold in the last value's sentence, unless a calculation goes on from it.
func onlyBold(text string, values []span) (bold span, found bool) {
	last := values[len(values)-1]
	for _, value := range slices.Backward(values) {
		between := text[value.end:max(value.end, last.start)]
		if strings.ContainsAny(between, "\n=") || strings.Contains(between, ". ") || strings.HasPrefix(between, ".*") {
			break
		}
		opened := strings.HasSuffix(strings.TrimRight(text[:value.start], `$\`), "**") && strings.Count(text[:value.start], "**")%2 == 1
		if opened && found {
			return span{}, false
		}
		if opened {
			bold = value
			found = true
		}
	}
	return bold, found
}

var (
	// numberPattern takes a fraction, a power, a time, a date or a range whole, so that its last part cannot pass for the answer.
	numberPattern = regexp.MustCompile(strings.NewReplacer("DIGITS", `(?:\d{1,3}(?:(?:,|\{,\}|,\\!)\d{3})+\b|\d{1,3}(?: 000)+\b|\d+(?:,\d{1,2}\b)?)`).Replace(
		`[-−]?\\?[$€£]?(?:\d*\\[dt]?frac\{[\d.]+\}\{[\d.]+\}|\d*(?:\\sqrt\{\d+\}|√\d+)|\d+ \d+/\d+|\d+(?:-\d+)+\b|\d+(?:[/.]\d+){2,}|(?:DIGITS(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)` +
			`(?:[/:]\d+(?:\.\d+)?)?(?: ?(?:×|\\times) ?10\^\{?-?\d+\}?|\^\{?-?\d+\}?)?(?: ?\\?%|π| ?\\pi| (?:thousand|million|billion)\b)?`))
	proseInFormula = regexp.MustCompile(`\\(?:text[a-z]*|mbox|mathrm|begin|end)\{[^}]*\}|\\[A-Za-z]+`)
	formulaJoint   = regexp.MustCompile(`^,? ?(?:,|and|or) ?$`)
	currencySigns  = strings.NewReplacer(`\$`, "", "$", "", "€", "", "£", "", "−", "-")
)

// findValues lists the formulas in a text, and the numbers outside them, in order.
func findValues(text string) (values []span) {
	position := 0
	for _, formula := range findFormulas(text) {
		// A calculation that cannot be read still ends in its result.
		if _, result, ok := cutLast(formula.text, "="); ok && notation.Parse(formula.text) == nil && isValue(result) {
			formula.text = strings.TrimSpace(result)
		}
		gap := text[position:formula.start]
		if previous := len(values) - 1; previous >= 0 && values[previous].end == position && formulaJoint.MatchString(gap) {
			values[previous].text += gap + formula.text
			values[previous].end = formula.end
		} else {
			values = append(values, findNumbers(text, position, formula.start)...)
			values = append(values, formula)
		}
		position = formula.end
	}
	return append(values, findNumbers(text, position, len(text))...)
}

func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func findNumbers(text string, from, to int) (numbers []span) {
	for _, match := range numberPattern.FindAllStringIndex(text[from:to], -1) {
		start, end := from+match[0], from+match[1]
		if start > 0 {
			switch before := text[start-1]; {
			case (text[start] == '-' || text[start] == '.') && (isAlphanumeric(before) || before == ')' || before == '.'):
				start++ // a subtraction, a range or a full stop
			case before == '^' || before == '_' || strings.HasSuffix(text[:start], "^{"),
				isAlphanumeric(before) && isAlphanumeric(text[start]) && before != 'x':
				continue // a part of cm^2 or of CO2
			}
		}
		numbers = append(numbers, span{start, end, bare(currencySigns.Replace(text[start:end]))})
	}
	return numbers
}

// findFormulas lists what stands between LaTeX's delimiters. Two prices also have text between
// dollar signs, but that is prose, or is followed by a digit.
func findFormulas(text string) (formulas []span) {
	for i := 0; i < len(text); i++ {
		var closing string
		switch rest := text[i:]; {
		case strings.HasPrefix(rest, "$$"):
			closing = "$$"
		case rest[0] == '$':
			closing = "$"
		case strings.HasPrefix(rest, `\(`):
			closing = `\)`
		case strings.HasPrefix(rest, `\[`):
			closing = `\]`
		case rest[0] == '\\':
			i++
			continue
		default:
			continue
		}
		start := i + len(closing)
		length := indexUnescaped(text[start:], closing)
		end := start + length + len(closing)
		if length < 0 || closing == "$" && isPrice(text[start:start+length], text[end:]) {
			continue
		}
		if inner := strings.Trim(text[start:start+length], " \n\r\t.,"); inner != "" {
			formulas = append(formulas, span{i, end, inner})
		}
		i = end - 1
	}
	return formulas
}

func indexUnescaped(text, closing string) int {
	for i := 0; i < len(text); i++ {
		if strings.HasPrefix(text[i:], closing) {
			return i
		}
		if text[i] == '\\' {
			i++
		}
	}
	return -1
}

func isPrice(between, after string) bool {
	if after != "" && (hasDigit(after[:1]) || after[0] == '<') || strings.Contains(between, "\n") {
		return true
	}
	return hasDigit(between) && strings.Contains(between, " ") && hasProse(between)
}

// hasProse reports whether there are English words outside LaTeX's commands.
func hasProse(text string) bool {
	words := strings.FieldsFunc(proseInFormula.ReplaceAllString(text, " "), func(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' })
	return slices.ContainsFunc(words, notation.IsWord)
}
