package grade

import (
	"regexp"
	"strings"

	"fullstep/grade/internal/notation"
)

// These match spellings, in which tokens are separated by single spaces.
var (
	bareChoice     = regexp.MustCompile(`^(?:option |choice )?(?:[({] )*([A-Ea-e])(?: [)}])*$`)
	labelledChoice = regexp.MustCompile(`^(?:option |choice )?(?:[({] )*([A-Ea-e]) [).:] (.+)$`)
	furtherChoice  = regexp.MustCompile(`\b[A-E]\b|\b[a-e] [).]|\b(?:or|and|not)\b`)
)

// sameChoice reports whether letter is a multiple-choice label and other picks it, perhaps with
// the option's text, as in "(C) 12".
func sameChoice(letter, other string) bool {
	wanted := bareChoice.FindStringSubmatch(notation.Spelling(letter))
	if wanted == nil {
		return false
	}
	spelling := notation.Spelling(other)
	given := bareChoice.FindStringSubmatch(spelling)
	if given == nil {
		// A lower-case label is too like the start of a product such as (a)(b).
		given = labelledChoice.FindStringSubmatch(spelling)
		if given == nil || furtherChoice.MatchString(given[2]) || !strings.Contains(other, strings.ToUpper(given[1])) {
			return false
		}
	}
	return strings.EqualFold(wanted[1], given[1])
}
