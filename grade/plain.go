package grade

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	// endToken is left in the text by some servers and scripts.
	endToken = regexp.MustCompile(`<[|｜][^<>\s]{1,30}[|｜]>|</s>|<end_of_turn>|<eos>`)
	// signWord is not the "minus" of a subtraction, which follows a number.
	signWord = regexp.MustCompile(`(?i)(\bnegative|(?:^|\b(?:is|are|be|equals|get|gives)|[:={] ?|\n) ?minus|负) ?(\$?\d)`)

	plainSigns = strings.NewReplacer("–", "-", "−", "-", "‒", "-", "‑", "-", "－", "-", "﹣", "-", "isn't", "is not", "isn’t", "is not")
)

// plain gives digits and signs one spelling, so that no reader of numbers can pass over a sign.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf || r == '\'' }) {
		text = plainSigns.Replace(strings.Map(narrowDigit, text))
	}
	if strings.Contains(text, "<|") || strings.Contains(text, "<｜") || strings.Contains(text, "</s>") || strings.Contains(text, "<e") {
		text = endToken.ReplaceAllString(text, "\n")
	}
	if strings.Contains(text, "egative") || strings.Contains(text, "inus") || strings.Contains(text, "负") {
		text = signWord.ReplaceAllStringFunc(text, writeSign)
	}
	return text
}

func writeSign(match string) string {
	parts := signWord.FindStringSubmatch(match)
	lead := ""
	if word := lowerASCII(parts[1]); strings.HasSuffix(word, "minus") {
		lead = parts[1][:len(word)-len("minus")]
	}
	return lead + "-" + parts[2]
}

// narrowDigit converts the full-width digits of East Asian keyboards to ASCII.
func narrowDigit(r rune) rune {
	if r >= '０' && r <= '９' {
		return r - '０' + '0'
	}
	return r
}
