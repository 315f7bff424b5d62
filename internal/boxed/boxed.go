// Package boxed finds the answer that a solution puts in LaTeX's \boxed{…}.
package boxed

import (
	"regexp"
	"slices"
	"strings"
)

var commands = []string{`\boxed`, `\fbox`, `\framebox`}

// Boxes is one box or several in a row. End is 0 if there is none, and Content is "" if the last is never closed.
type Boxes struct {
	Start, End int
	Content    string
}

// Last finds the last \boxed{…}. Boxes in one sentence, as in "\boxed{1} and \boxed{2}", or in one list make one
// list, in which two that are the same count once.
func Last(text string, same func(a, b string) bool) (boxes Boxes) {
	const mostBoxes = 32
	if !slices.ContainsFunc(commands, func(command string) bool { return strings.Contains(text, command) }) {
		return boxes
	}
	var contents []string
	compared, respectively := false, false
	limit := len(text) // the search runs backwards
search:
	for range mostBoxes {
		start := -1
		for _, command := range commands {
			start = max(start, strings.LastIndex(text[:limit], command))
		}
		if start < 0 {
			break
		}
		content, length, closed := boxContent(text[start:limit])
		limit = start
		switch {
		case !closed && boxes.End == 0:
			return Boxes{End: len(text)}
		case content == "": // an echo of the prompt's \boxed{}, or a box around the next one
			continue
		case boxes.End == 0:
			boxes.End = start + length
			respectively = strings.HasPrefix(strings.TrimLeft(text[boxes.End:], `$\), `), "respectively")
		case !joins(text[start+length : boxes.Start]):
			break search
		}
		boxes.Start = start
		// One value may be boxed in two forms. Only a pair is compared, which bounds the work.
		repeated := slices.Contains(contents, content) || !compared && len(contents) == 1 && same(contents[0], content)
		if !repeated || respectively {
			contents = slices.Insert(contents, 0, content)
		}
		compared = start+length != boxes.End
	}
	boxes.Content = strings.Join(contents, ", ")
	return boxes
}

// boxContent reads the box that text begins with, and gives its whole length.
func boxContent(text string) (content string, length int, closed bool) {
	rest := text
	for _, command := range commands {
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
