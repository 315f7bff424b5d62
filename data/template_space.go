package data

import (
	"regexp"
	"strings"
	"unicode"
)

// The interpreter lets a tag trim the nearest text even if another tag lies between them. So white space is trimmed
// here, by Jinja's rules with transformers' trim_blocks and lstrip_blocks, and the rest of the text is made string
// literals, which the interpreter leaves alone.

var (
	tagStart = regexp.MustCompile(`\{[{%#]`)
	rawStart = regexp.MustCompile(`^\{%[-+]?\s*raw\s*[-+]?%\}`)
	rawEnd   = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)

	quoteText = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// withSpaceTrimmed rewrites a template. One with a tag that never closes is left for the interpreter to refuse.
func withSpaceTrimmed(source string) string {
	var rewritten strings.Builder
	previous := "" // the tag before the text
	for rest := source; rest != ""; {
		text, tag, closed := nextTag(rest, rawStart.MatchString(previous))
		if !closed {
			return source
		}
		rest = rest[len(text)+len(tag):]
		if text = trimBetween(previous, text, tag); text != "" {
			rewritten.WriteString(`{{ "` + quoteText.Replace(text) + `" }}`)
		}
		if tag != "" && tag[1] != '#' && !rawStart.MatchString(tag) && !rawStart.MatchString(previous) {
			inner := strings.TrimLeft(tag[2:3], "-+") + tag[3:len(tag)-2]
			rewritten.WriteString(tag[:2] + " " + strings.TrimRight(inner, "-+") + " " + tag[len(tag)-2:])
		}
		previous = tag
	}
	return rewritten.String()
}

// nextTag cuts the source's start into text and a tag, which is "" at the source's end.
func nextTag(source string, inRaw bool) (text, tag string, closed bool) {
	if inRaw {
		end := rawEnd.FindStringIndex(source)
		if end == nil {
			return "", "", false
		}
		return source[:end[0]], source[end[0]:end[1]], true
	}
	start := tagStart.FindStringIndex(source)
	if start == nil {
		return source, "", true
	}
	length := tagLength(source[start[0]:])
	return source[:start[0]], source[start[0]:][:length], length > len("{{}}")
}

// tagLength is 0 if the tag never closes. An end within a string or within braces does not count.
func tagLength(tag string) int {
	closing := map[byte]string{'{': "}}", '%': "%}", '#': "#}"}[tag[1]]
	var quote byte
	braces := 0
	for i := 2; i < len(tag); i++ {
		switch c := tag[i]; {
		case quote == 0 && braces == 0 && strings.HasPrefix(tag[i:], closing):
			return i + len(closing)
		case closing == "#}":
		case quote != 0 && c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			braces++
		case c == '}':
			braces--
		}
	}
	return 0
}

// trimBetween trims the text between two tags, either of which is "" at an end of the template.
func trimBetween(before, text, after string) string {
	isBlock := func(tag string) bool { return tag != "" && tag[1] != '{' }
	lineStart := strings.LastIndexByte(text, '\n') + 1
	switch {
	case after != "" && after[2] == '-':
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	case isBlock(after) && after[2] != '+' && (lineStart > 0 || before == "") && strings.TrimSpace(text[lineStart:]) == "":
		text = text[:lineStart]
	}
	switch {
	case before != "" && before[len(before)-3] == '-':
		return strings.TrimLeftFunc(text, unicode.IsSpace)
	case isBlock(before) && before[len(before)-3] != '+' && !rawStart.MatchString(before):
		return strings.TrimPrefix(text, "\n")
	}
	return text
}
