package grade

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	// endToken is left in the text by some servers and scripts.
	endToken = regexp.MustCompile(`<[|｜][^<>\s]{1,30}[|｜]>|</s>|<end_of_turn>|<eos>`)
	// signWord is not the "minus" of a subtraction, which follows a number. Its groups are what precedes it, what opens the number, and a digit.
	signWord       = regexp.MustCompile(`(?i)(?:\bnegative ?|负 ?|(^|\b(?:is|are|be|equals|get|gives|(?:comes|equal) to)|[:={\n]) ?minus ?)((?:\$|\\\(|\*\*|\\boxed\{)*)(\d)`)
	minusBeforeBox = regexp.MustCompile(`((?:^|[=$(\n]|[a-z:] ) ?)-(\\boxed\{)(\d)`)
	// wrappedOr starts a line with the rest of a hedge.
	wrappedOr = regexp.MustCompile(`(\d,?) ?\n(or -?\d)`)

	plainSigns = strings.NewReplacer("–", "-", "−", "-", "‒", "-", "‑", "-", "－", "-", "﹣", "-", "isn't", "is not", "isn’t", "is not", "don't", "do not", "don’t", "do not")
)

// plain gives digits and signs one spelling, so that no reader of numbers can pass over a sign.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf || r == '\'' }) {
		text = plainSigns.Replace(strings.Map(narrowDigit, text))
	}
	if containsAny(text, "<|", "<｜", "</s>", "<e") {
		text = endToken.ReplaceAllString(text, "\n")
	}
	if containsAny(text, "egative", "EGATIVE", "inus", "INUS", "负") {
		text = signWord.ReplaceAllString(text, "$1 $2-$3")
	}
	if strings.Contains(text, `-\boxed`) {
		text = minusBeforeBox.ReplaceAllString(text, "$1$2-$3")
	}
	if strings.Contains(text, "\nor ") {
		text = wrappedOr.ReplaceAllString(text, "$1 $2")
	}
	return text
}

// containsAny is a quick test that saves running a pattern.
func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// narrowDigit converts the full-width digits of East Asian keyboards to ASCII.
func narrowDigit(r rune) rune {
	if r >= '０' && r <= '９' {
		return r - '０' + '0'
	}
	return r
}
