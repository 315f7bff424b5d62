// Package placeholder fills prompts such as "Question: {question}".
package placeholder

import (
	"strings"

	"fullstep/internal/input"
)

// Require refuses a prompt that lacks one of its placeholders.
func Require(flag, prompt string, placeholders ...string) error {
	for _, placeholder := range placeholders {
		if !strings.Contains(prompt, placeholder) {
			return input.Errorf("%s lacks %s; it needs each of %s", flag, placeholder, strings.Join(placeholders, ", "))
		}
	}
	return nil
}

// Fill replaces placeholders with texts in one pass, so a text that spells a placeholder stays text.
func Fill(prompt string, placeholdersAndTexts ...string) string {
	return strings.NewReplacer(placeholdersAndTexts...).Replace(prompt)
}
