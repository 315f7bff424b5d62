package grade

import (
	"regexp"
	"slices"
	"strings"
)

var boxCommands = []string{`\boxed`, `\fbox`, `\framebox`}

// lastBoxes returns the content of the last \boxed{…}. Its end is 0 if there is none.
// Boxes in one sentence, as in "\boxed{1} and \boxed{2}", or in one list make one list.
func lastBoxes(text string) (boxes span) {
	var contents []string
	compared, respectively := false, false
	limit := len(text) // the search runs backwards
search:
	for range 4 * mostRetries {
		start := -1
		for _, command := range boxCommands {
			start = max(start, lastIndex(text[:limit], command))
		}
		if start < 0 {
			break
		}
		content, length, closed := boxContent(text[start:limit])
		limit = start
		switch {
		case !closed && boxes.end == 0:
			return span{end: len(text)}
		case content == "": // an echo of the prompt's \boxed{}, or a box around the next one
			continue
		case boxes.end == 0:
			boxes.end = start + length
			respectively = strings.HasPrefix(strings.TrimLeft(text[boxes.end:], `$\), `), "respectively")
		case !joins(text[start+length : boxes.start]):
			break search
		}
		boxes.start = start
		// One value may be boxed in two forms. Only a pair is compared, which bounds the work.
		repeated := slices.Contains(contents, content) || !compared && len(contents) == 1 && sameNumber(contents[0], content)
		if !repeated || respectively {
			contents = slices.Insert(contents, 0, content)
		}
		compared = start+length != boxes.end
	}
	boxes.text = strings.Join(contents, ", ")
	return boxes
}

// boxContent reads the box that text begins with, and gives its whole length.
func boxContent(text string) (content string, length int, closed bool) {
	rest := text
	for _, command := range boxCommands {
		rest = strings.TrimPrefix(rest, command)
	}
	rest = strings.TrimLeft(rest, " ")
	start := len(text) - len(rest)
	if !strings.HasPrefix(rest, "{") { // \boxed 5
		length = strings.IndexAny(rest+" ", "$ \n")
		return strings.TrimRight(rest[:length], ".,"), start + length, rest != ""
	}
	for i, depth := 0, 0; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++ // \{ is a set's bracket
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return strings.TrimSpace(rest[1:i]), start + i + 1, true
			}
		}
	}
	return "", 0, false
}

// nextItem is the way from one box to the next in a list, or in lines that have nothing but a box.
var nextItem = regexp.MustCompile(`^(?:[\s$*,;.]|\\[()\[\]])*\n\s*(?:(?:[-*•]|\d+[.)]) [^\n=]{0,12}=?)?(?:[\s$*]|\\[(\[])*$`)

// joins reports whether the text between two boxes keeps them in one short sentence, or in one list.
func joins(gap string) bool {
	if len(gap) <= 60 && nextItem.MatchString(gap) {
		return true
	}
	if len(gap) > 60 || strings.Contains(gap, "\n\n") || strings.Contains(strings.ToLower(gap), "answer") {
		return false
	}
	if strings.Contains(gap, "\n") {
		return slices.ContainsFunc(strings.FieldsFunc(gap, func(r rune) bool { return r < 'a' || r > 'z' }),
			func(word string) bool { return word == "and" || word == "or" })
	}
	return !strings.ContainsAny(gap, ".!?") && !strings.Contains(gap, `\approx`) && strings.Trim(gap, " $") != "="
}

func sameNumber(a, b string) bool { return len(a)+len(b) < 60 && Equal(a, b) }
