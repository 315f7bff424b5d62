package data

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// A thinking model writes a thought before its reply. Here a thought is always part of a message's text, in these tags.
const (
	thoughtStart = "<think>"
	thoughtEnd   = "</think>"
)

// withThought joins a message's "reasoning_content" and "content", as Qwen3 writes them.
func withThought(thought, reply string) string {
	if thought == "" {
		return reply
	}
	return thoughtStart + "\n" + thought + "\n" + thoughtEnd + "\n\n" + reply
}

// cutThought undoes withThought, for a template that reads "reasoning_content".
func cutThought(text string) (thought, reply string, found bool) {
	rest, opened := strings.CutPrefix(text, thoughtStart+"\n")
	thought, reply, closed := strings.Cut(rest, "\n"+thoughtEnd+"\n\n")
	if !opened || !closed {
		return "", text, false
	}
	return thought, reply, true
}

func thoughtKeyOf(template string) string {
	switch {
	case strings.Contains(template, "reasoning_content"):
		return "reasoning_content"
	case strings.Contains(template, "message.thinking"):
		return "thinking"
	}
	return ""
}

// opensThought reports whether a prompt ends inside a thought, as R1's do.
func opensThought(prompt string) bool {
	return strings.HasSuffix(strings.TrimRightFunc(prompt, unicode.IsSpace), thoughtStart)
}

// closeThought is what ends a thought that a prompt has opened, and leaves it empty.
func closeThought(prompt string) string {
	if strings.HasSuffix(prompt, "\n") {
		return "\n" + thoughtEnd + "\n\n"
	}
	return thoughtEnd
}

// afterOpenThought fits a response to a prompt that has opened its thought, so that there is one pair of tags. It drops
// the response's own opening tag, or closes the thought before a finished response that has none.
func (r Response) afterOpenThought(prompt string) Response {
	r.Steps = slices.Clone(r.Steps)
	first := &r.Prefix
	if r.Prefix == "" && len(r.Steps) > 0 {
		first = &r.Steps[0]
	}
	rest, opens := strings.CutPrefix(strings.TrimLeftFunc(*first, unicode.IsSpace), thoughtStart)
	switch {
	case opens && strings.HasSuffix(prompt, "\n") && (len(rest) > 1 || first == &r.Prefix): // a step must keep a token
		*first = strings.TrimPrefix(rest, "\n")
	case opens:
		*first = rest
	case r.Finished && !strings.Contains(r.Prefix+r.Text(), thoughtEnd):
		*first = closeThought(prompt) + *first
	}
	return r
}

// movedToOtherTags finds the steps again in a text that has the body's words in order, but marks the thought its own way.
func (b body) movedToOtherTags(text string) (moved body, kept bool) {
	withoutTags := strings.NewReplacer(thoughtStart, " ", thoughtEnd, " ")
	moved.text = text
	edges := slices.Concat([]int{0}, b.boundaries, []int{len(b.text)})
	at := 0
	for step := range len(edges) - 1 {
		words := strings.Fields(withoutTags.Replace(b.text[edges[step]:edges[step+1]]))
		if len(words) == 0 {
			return body{}, false
		}
		for i, word := range words {
			skipped := strings.Index(text[at:], word)
			if skipped < 0 {
				return body{}, false
			}
			if i == 0 && step > 0 {
				moved.boundaries = append(moved.boundaries, at+skipped)
			}
			at += skipped + len(word)
		}
	}
	return moved, true
}

// thoughtLength is where a text's reply starts: 0 without a thought, and its length if the thought never ends.
func thoughtLength(text string) int {
	if _, reply, closed := strings.Cut(text, thoughtEnd); closed {
		return len(text) - len(strings.TrimLeftFunc(reply, unicode.IsSpace))
	}
	if strings.HasPrefix(strings.TrimLeftFunc(text, unicode.IsSpace), thoughtStart) {
		return len(text)
	}
	return 0
}

// WithoutThought is the prompt for a reply that starts at once, such as a judge's one word.
func (p Prompt) WithoutThought() Prompt {
	variables, _ := splitColumns([]byte(cmp.Or(p.Variables, "{}"))) // which were checked when they were read
	line, _ := Row{columns: variables}.With(thinkingVariable, false).appendLine(nil)
	p.Variables = strings.TrimSpace(string(line))
	return p
}

// OpensThought reports whether the model's replies start inside a thought, and so have only its closing tag.
func (e *Encoder) OpensThought() bool {
	_, text, err := e.encodePrompt(UserTurn("question"))
	return err == nil && opensThought(text)
}
