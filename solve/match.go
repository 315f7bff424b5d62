package solve

import (
	"regexp"
	"slices"
	"strings"

	"fullstep/data"
)

// matchPrompts says which of the wanted prompts each prompt of another file is, both as Prompt.String. A prompt
// matches its own wording. Failing that it matches one that differs only in case and white space, as another
// tool may have written it, if no other could be meant and it has the same numbers: "1 1/2" is not "11/2".
func matchPrompts(wanted, found []data.Prompt) map[string]string {
	isWanted := map[string]bool{}
	for _, prompt := range wanted {
		isWanted[prompt.String()] = true
	}
	matches := map[string]string{}
	for _, prompt := range found {
		if wording := prompt.String(); isWanted[wording] {
			matches[wording] = wording
		}
	}

	unmatched := func(prompts []data.Prompt) map[string][]string {
		byLooseID := map[string][]string{}
		for _, prompt := range prompts {
			if wording := prompt.String(); matches[wording] == "" {
				id := prompt.Normalized().ID() + strings.Join(digits.FindAllString(prompt.UserText(), -1), " ")
				byLooseID[id] = append(byLooseID[id], wording)
			}
		}
		return byLooseID
	}
	sameWords := func(a, b string) bool {
		return slices.EqualFunc(strings.Fields(a), strings.Fields(b), strings.EqualFold)
	}
	theirs := unmatched(found)
	for id, ours := range unmatched(wanted) {
		if len(slices.Compact(ours)) > 1 || len(slices.CompactFunc(slices.Clone(theirs[id]), sameWords)) > 1 {
			continue
		}
		for _, wording := range theirs[id] {
			matches[wording] = ours[0]
		}
	}
	return matches
}

var digits = regexp.MustCompile(`\d+`)

func promptOf(problem data.Problem) data.Prompt { return problem.Prompt }
