package grade

import (
	"regexp"
	"strings"

	"fullstep/grade/internal/notation"
)

// These match spellings, in which tokens are separated by single spaces. A label is from A to J, or from a to e.
var (
	bareChoice     = regexp.MustCompile(`^(?:option |choice )?(?:[({] )*([A-Ja-j])(?: [)}])*$`)
	labelledChoice = regexp.MustCompile(`^(?:option |choice )?(?:[({] )*([A-Ja-j]) [).:] (?:\} )?(.+)$`)
	furtherChoice  = regexp.MustCompile(`\b[A-E]\b|\b[A-Ja-j] [).]|\b(?:and|,) [F-J]\b|\b(?:or|not)\b|\band [a-j]\b`)
)

// choice is a multiple-choice answer: a label, perhaps with its option's text.
type choice struct {
	label     string
	hasOption bool
}

func parseChoice(text string) (c choice, found bool) {
	spelling := notation.Spelling(text)
	if match := bareChoice.FindStringSubmatch(spelling); match != nil {
		label := strings.ToUpper(match[1])
		return choice{label: label}, label <= "E" || strings.Contains(text, label)
	}
	// A lower-case label is too like the start of a product such as (a)(b).
	match := labelledChoice.FindStringSubmatch(spelling)
	if match == nil || furtherChoice.MatchString(match[2]) || !strings.Contains(text, strings.ToUpper(match[1])) {
		return choice{}, false
	}
	return choice{strings.ToUpper(match[1]), true}, true
}

// sameChoice reports whether two answers pick one option: "C" and "(C) 12" do, and so do "(C) 12" and "12".
func sameChoice(a, b string) bool {
	first, firstIsChoice := parseChoice(a)
	second, secondIsChoice := parseChoice(b)
	switch {
	case firstIsChoice && secondIsChoice && first.label != second.label:
		return false
	case firstIsChoice && secondIsChoice && (!first.hasOption || !second.hasOption):
		return true
	case !first.hasOption && !second.hasOption:
		return false
	}
	option := func(text string, c choice) *node {
		if c.hasOption {
			return notation.ParseOption(text)
		}
		return notation.Parse(text)
	}
	x, y := option(a, first), option(b, second)
	return x != nil && y != nil && new(comparison).equal(x, y)
}

var (
	// statedChoice is a label at the start of a statement, with the option's text or a reason after it.
	statedChoice = regexp.MustCompile(`^(?:[Oo]ption |[Cc]hoice )?(?:\(?[A-J][).:] |(\(?[A-J]\)?),? (?:because|since|as|which)\b)`)
	choiceLine   = regexp.MustCompile(`^[*$ ]*\(?[A-J](?:[).]?[*$ ]*$|[).]\** )`)
)

// choiceOnLastLine reads a reply that is only "C" or "C. 15", or that ends so and does not list the options.
func choiceOnLastLine(text string) string {
	text = strings.TrimSpace(text)
	start := strings.LastIndexByte(text, '\n') + 1
	if len(text)-start > 200 || !choiceLine.MatchString(text[start:]) {
		return ""
	}
	for line := range strings.Lines(text[:start]) {
		if choiceLine.MatchString(strings.TrimSpace(line)) {
			return ""
		}
	}
	if _, isChoice := parseChoice(unwrap(text[start:])); !isChoice {
		return ""
	}
	return unwrap(text[start:])
}
