package grade

import (
	"slices"
	"strings"
)

// lastBoxes returns the content of the last \boxed{…} and where it ends, or 0 if there is none.
// Boxes in one sentence, as in "\boxed{1} and \boxed{2}", make one list.
func lastBoxes(text string) (answer string, end int) {
	var contents []string
	compared := false
	limit, next := len(text), 0 // the search runs backwards, and next is the start of the box after this one
	for range 4 * mostRetries {
		start := max(strings.LastIndex(text[:limit], `\boxed`), strings.LastIndex(text[:limit], `\fbox`))
		if start < 0 {
			break
		}
		content, length, closed := boxContent(text[start:limit])
		limit = start
		switch {
		case !closed && end == 0:
			return "", len(text)
		case content == "": // an echo of the prompt's \boxed{}, or a box around the next one
			continue
		case end == 0:
			end = start + length
		case !joins(text[start+length : next]):
			return strings.Join(contents, ", "), end
		}
		next = start
		// One value may be boxed in two forms. Only a pair is compared, which bounds the work.
		repeated := slices.Contains(contents, content) || !compared && len(contents) == 1 && sameNumber(contents[0], content)
		if !repeated {
			contents = slices.Insert(contents, 0, content)
		}
		compared = start+length != end
	}
	return strings.Join(contents, ", "), end
}

// boxContent reads the box that text begins with, and gives its whole length.
func boxContent(text string) (content string, length int, closed bool) {
	rest := strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(text, `\boxed`), `\fbox`), " ")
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

// joins reports whether the text between two boxes keeps them in one short sentence.
func joins(gap string) bool {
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
