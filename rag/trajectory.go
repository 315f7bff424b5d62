package rag

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// PromptTemplate poses a question to a model that SFT teaches to search.
const PromptTemplate = "Answer the question. At each step, reason in <think> </think>. Then either look something up with <search> </search>, " +
	"or give a short answer in <answer> </answer>.\nQuestion: {question}"

// Closers are the stop strings that end a step. They are not part of what a sampler returns.
var Closers = []string{"</search>", "</answer>"}

// Action is what a step does.
type Action string

// The actions.
const (
	Search    Action = "search"
	Answer    Action = "answer"
	Malformed Action = "malformed"
)

// Step is a thought and an action. What the model wrote and what was retrieved are always kept apart:
// only Text is ever parsed or trained on.
type Step struct {
	Text     string    `json:"text"`
	Action   Action    `json:"action"`
	Content  string    `json:"content"` // the query or the answer
	Passages []Passage `json:"passages,omitempty"`
}

var action = regexp.MustCompile(`(?s)^(.*?)<(search|answer)>(.*)$`)

// ParseStep reads what a model wrote before a closer. An empty answer abstains, and a truncated step (cutOff) is malformed.
func ParseStep(written string, cutOff bool) Step {
	thought := 0
	if end := strings.LastIndex(written, "</think>"); end >= 0 && !strings.HasPrefix(written, answerOpener) {
		thought = end // look for the action after the thought, which may mention the tags
	}
	parts := action.FindStringSubmatch(written[thought:])
	if parts == nil || cutOff || strings.Contains(written, "<documents>") || action.MatchString(parts[3]) ||
		Action(parts[2]) == Search && strings.TrimSpace(parts[3]) == "" {
		return Step{Text: written, Action: Malformed}
	}
	// A model may end its turn within the closer.
	if at := strings.LastIndex(parts[3], "</"); at >= 0 && strings.HasPrefix(parts[2], strings.TrimSpace(parts[3][at+2:])) {
		return ParseStep(strings.TrimSuffix(written, parts[3][at:]), false)
	}
	// With the line break, the tokens of a step are the same whatever follows it.
	return Step{Text: written + "</" + parts[2] + ">\n", Action: Action(parts[2]), Content: strings.TrimSpace(parts[3])}
}

// scripted is a step that the program writes in the model's place.
func scripted(thought string, action Action, content string) Step {
	if thought != "" {
		thought = "<think>" + Inert(thought) + "</think>\n"
	}
	return ParseStep(fmt.Sprintf("%s<%s>%s", thought, action, Inert(content)), false)
}

var tagStart = regexp.MustCompile(`<([/|｜\pL])`)

// Inert puts a text on one line, with a look-alike for each < that could open a tag or a control token.
func Inert(text string) string {
	return tagStart.ReplaceAllString(strings.Join(strings.Fields(text), " "), "‹$1")
}

// String is the step as later steps read it, with its documents.
func (s Step) String() string {
	if s.Action != Search {
		return s.Text
	}
	lines := []string{s.Text + "<documents>"}
	for i, passage := range s.Passages {
		lines = append(lines, fmt.Sprintf("Doc %d(Title: %s) %s", i+1, Inert(passage.Title), Inert(passage.Text)))
	}
	if len(s.Passages) == 0 {
		lines = append(lines, "None.")
	}
	return strings.Join(append(lines, "</documents>\n"), "\n")
}

// Limit is why a trajectory was made to answer.
type Limit string

// The limits.
const (
	SearchLimit  Limit = "searches"
	ContextLimit Limit = "context"
)

// Trajectory is the steps towards one answer.
type Trajectory struct {
	Steps  []Step `json:"steps"`
	Limit  Limit  `json:"limit,omitempty"`
	Tokens int    `json:"tokens"` // that the model wrote
}

// Ended is true after any step but a search.
func (t Trajectory) Ended() bool { return len(t.Steps) > 0 && t.Steps[len(t.Steps)-1].Action != Search }

// Answer is "" for a trajectory that abstains, is malformed or has not ended.
func (t Trajectory) Answer() string {
	if !t.Ended() {
		return ""
	}
	return t.Steps[len(t.Steps)-1].Content
}

// Texts gives each step with its documents.
func (t Trajectory) Texts() (texts []string) {
	for _, step := range t.Steps {
		texts = append(texts, step.String())
	}
	return texts
}

// Before is the context of a step.
func (t Trajectory) Before(step int) string {
	return strings.Join(Trajectory{Steps: t.Steps[:step]}.Texts(), "")
}

// Passages lists all that were retrieved, each once.
func (t Trajectory) Passages() (passages []Passage) {
	for _, step := range t.Steps {
		for _, passage := range step.Passages {
			if !slices.Contains(passages, passage) {
				passages = append(passages, passage)
			}
		}
	}
	return passages
}
