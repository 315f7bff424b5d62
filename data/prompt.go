package data

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

const (
	roleSystem    = "system"
	roleUser      = "user"
	roleAssistant = "assistant"
)

// Prompt is what a response answers. Exactly one of its first three fields is set.
type Prompt struct {
	Question string    // a problem, to be wrapped by the Format and the chat template
	Messages []Message // rendered by the chat template as they are
	Text     string    // already templated by the user, so its special tokens count

	Variables string // for the chat template, such as "tools", as a JSON object; or ""
}

// Key is equal for equal prompts and for no others.
func (p Prompt) Key() string {
	if variables := p.Variables; variables != "" {
		p.Variables = ""
		return "variables:" + variables + p.Key()
	}
	switch {
	case p.Question != "":
		return "question:" + p.Question
	case len(p.Messages) == 0:
		return "text:" + p.Text
	}
	var key strings.Builder
	key.WriteString("messages:")
	for _, message := range p.Messages {
		fmt.Fprintf(&key, "%d:%s%d:%s", len(message.Role), message.Role, len(message.Content), message.Content)
	}
	return key.String()
}

// String is for display. It names the roles unless there is just one user's turn.
func (p Prompt) String() string {
	switch {
	case len(p.Messages) == 0:
		return p.Question + p.Text
	case len(p.Messages) == 1 && p.Messages[0].Role == roleUser:
		return p.Messages[0].Content
	}
	turns := make([]string, len(p.Messages))
	for i, message := range p.Messages {
		turns[i] = message.Role + ": " + message.Content
	}
	return strings.Join(turns, "\n")
}

var promptColumns = []string{"prompt", "question", "problem"}

// IsConversation reports whether the row's prompt is a list of messages.
func (r Row) IsConversation() bool {
	value := r.raw(cmp.Or(r.firstOf(promptColumns...), "messages"))
	return value != nil && value[0] == '['
}

// parsePrompt takes a string for a Question where isProblem or the row's own columns say that it is one.
func parsePrompt(row Row, isProblem bool) (Prompt, error) {
	prompt, err := parsePromptColumn(row, isProblem)
	if err == nil && prompt.Text == "" {
		prompt.Variables, err = parseVariables(row)
	}
	return prompt, err
}

func parsePromptColumn(row Row, isProblem bool) (Prompt, error) {
	name := row.firstOf(promptColumns...)
	if name == "" {
		return Prompt{}, row.missing(promptColumns...)
	}
	text, messages, err := parseTextOrMessages(row, name)
	switch {
	case err != nil || messages != nil:
		return Prompt{Messages: messages}, err
	case text == "":
		return Prompt{}, row.Errorf("%q is empty; fill it in or remove the row", name)
	case isProblem || name != "prompt" || row.Has("problem_id") || stepPrefixColumn(row) != "":
		return Prompt{Question: text}, nil
	}
	return Prompt{Text: text}, nil
}

// parseTextOrMessages reads a column that holds a string, or else at least one message.
func parseTextOrMessages(row Row, name string) (text string, messages []Message, err error) {
	const wanted = `a string or a list of {"role", "content"} messages`
	if value := row.raw(name); value == nil || value[0] != '[' {
		err = row.GetAs(name, &text, wanted)
		return text, nil, err
	}
	var turns []struct {
		Role      string            `json:"role"`
		Content   json.RawMessage   `json:"content"`
		Thought   string            `json:"reasoning_content"`
		ToolCalls []json.RawMessage `json:"tool_calls"`
	}
	if err := row.GetAs(name, &turns, wanted); err != nil {
		return "", nil, err
	}
	if len(turns) == 0 {
		return "", nil, row.wrongType(name, wanted)
	}
	for i, turn := range turns {
		content, isText := parseContent(turn.Content)
		if turn.Role == "" || !isText || len(turn.ToolCalls) > 0 {
			return "", nil, row.Errorf(`message %d of %q needs a "role" and text as its "content"; images and tool calls are not read`, i+1, name)
		}
		messages = append(messages, Message{turn.Role, withThought(turn.Thought, content)})
	}
	return "", messages, nil
}

// parseContent reads a string, or a list of parts that are all text.
func parseContent(value json.RawMessage) (text string, isText bool) {
	if len(value) > 0 && value[0] == '"' {
		err := json.Unmarshal(value, &text)
		return text, err == nil
	}
	var parts []struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	if json.Unmarshal(value, &parts) != nil || parts == nil {
		return "", false
	}
	for _, part := range parts {
		if part.Type != "text" {
			return "", false
		}
		text += part.Text
	}
	return text, true
}
