package data

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"

	"fullstep/internal/tokenizer"
)

// plainTemplate serves models that have none. Its prompt ends a line, so no word straddles the boundary.
const plainTemplate = `{% for message in messages %}{{ message['role'] | capitalize }}{{ ':\n' + message['content'] }}` +
	`{% if message['role'] == 'assistant' %}{{ eos_token }}{% else %}{{ '\n\n' }}{% endif %}{% endfor %}` +
	`{% if add_generation_prompt %}{{ 'Assistant:\n' }}{% endif %}`

// pinnedDate is "today" in every template, so that a run resumed tomorrow has the same ids.
// It is the date that Llama 3's templates print when they have no clock.
var pinnedDate = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

// literalMark goes through the template in front of each special token that a user spelled out,
// and in front of each mark that a user wrote. Unicode reserves it for such internal use.
const literalMark = "\uFDD0"

// chatTemplate renders conversations and keeps track of which special tokens are its own.
type chatTemplate struct {
	source    string
	compiled  *jinja.Template
	tokens    namedTokens
	tokenizer *tokenizer.Tokenizer

	thinking   string // see Format.Thinking
	thoughtKey string // under which it reads a message's thought, or "" if it does not
}

// rendering is a template's output.
type rendering struct {
	text    string
	literal map[int]bool // the offsets of special tokens that came from a message
}

func newChatTemplate(source string, tokens namedTokens, t *tokenizer.Tokenizer) (*chatTemplate, error) {
	// Python's Jinja reads every line ending as \n and drops the source's last one.
	read := strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	compiled, err := jinja.Compile(withSpaceTrimmed(withJSONFilters(read)))
	return &chatTemplate{source: source, compiled: compiled, tokens: tokens, tokenizer: t, thoughtKey: thoughtKeyOf(source)}, err
}

// conversation is what a template renders.
type conversation struct {
	messages  []Message
	variables string // see Prompt.Variables
	lastAsIs  bool   // any thought in the last message stays in its content
}

func (c conversation) with(reply Response) conversation {
	c.messages = append(slices.Clip(c.messages), Message{roleAssistant, reply.Text()})
	c.lastAsIs = !reply.ThoughtApart
	return c
}

// render ends with the opening of the assistant's turn if asked to. With thinking off it closes a thought that this opens.
func (c *chatTemplate) render(talk conversation, openReply bool) (rendering, error) {
	turns := make([]jinja.Value, len(talk.messages))
	size := len(talk.variables)
	for i, message := range talk.messages {
		size += len(message.Content)
		turns[i] = c.turn(message, c.thoughtKey != "" && (i < len(talk.messages)-1 || !talk.lastAsIs))
	}
	variables := map[string]jinja.Value{
		"tools":        jinja.None(),
		"documents":    jinja.None(),
		"strftime_now": jinja.NewCallable("strftime_now", formatPinnedDate),
		"indent_json":  jinja.NewCallable("indent_json", indentJSON),
		"sort_json":    jinja.NewCallable("sort_json", sortJSON),
	}
	if c.thinking != "" {
		variables[thinkingVariable] = jinja.NewBool(c.thinking == "on")
	}
	if err := c.addVariables(variables, talk.variables); err != nil {
		return rendering{}, err
	}
	variables["messages"] = jinja.NewList(turns)
	variables["add_generation_prompt"] = jinja.NewBool(openReply)
	for name, token := range map[string]tokenName{
		"bos_token": c.tokens.Start, "eos_token": c.tokens.End, "pad_token": c.tokens.Padding, "unk_token": c.tokens.Unknown,
	} {
		if token != "" {
			variables[name] = jinja.NewString(string(token))
		}
	}
	marked, err := guarded(size, func() (string, error) { return c.compiled.RenderValues(variables) })
	if thinks, isSet := variables[thinkingVariable]; isSet && !thinks.IsTruthy() && openReply && opensThought(marked) {
		marked += closeThought(marked)
	}
	return unmark(marked), err
}

func (c *chatTemplate) turn(message Message, thoughtApart bool) jinja.Value {
	turn := jinja.NewDict()
	set := func(key, text string) { turn.AsDict().Set(key, jinja.NewString(c.mark(text))) }
	set("role", message.Role)
	set("content", message.Content)
	if thought, reply, found := cutThought(message.Content); found && message.Role == roleAssistant && thoughtApart {
		set("content", reply)
		set(c.thoughtKey, thought)
	}
	return turn
}

func (c *chatTemplate) mark(text string) string {
	var marked strings.Builder
	done := 0
	for i := range len(text) {
		if c.tokenizer.StartsSpecial(text[i:]) || strings.HasPrefix(text[i:], literalMark) {
			marked.WriteString(text[done:i])
			marked.WriteString(literalMark)
			done = i
		}
	}
	return marked.String() + text[done:]
}

func unmark(marked string) rendering {
	if !strings.Contains(marked, literalMark) {
		return rendering{text: marked}
	}
	var text strings.Builder
	literal := map[int]bool{}
	for {
		before, after, found := strings.Cut(marked, literalMark)
		text.WriteString(before)
		literal[text.Len()] = found
		if !found {
			return rendering{text.String(), literal}
		}
		rest, doubled := strings.CutPrefix(after, literalMark)
		if doubled { // the user wrote the mark itself
			text.WriteString(literalMark)
		}
		marked = rest
	}
}

// replyFrame finds what the template writes around an assistant's message: lead is any white space
// between the prompt and the message, and tail is all that follows it.
func (c *chatTemplate) replyFrame() (lead, tail string, err error) {
	const probe = "9f3a7c probe"
	question := conversation{messages: []Message{{roleUser, "question"}}}
	prompt, err := c.render(question, true)
	if err != nil {
		return "", "", err
	}
	whole, err := c.render(question.with(Response{Steps: []string{probe}}), false)
	if err != nil {
		return "", "", err
	}
	before, tail, found := strings.Cut(whole.text, probe)
	if !found {
		return "", "", fmt.Errorf("it does not print the messages")
	}
	if between, follows := strings.CutPrefix(before, prompt.text); follows && strings.TrimSpace(between) == "" {
		lead = between
	}
	return lead, tail, nil
}

var dateLayouts = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'B': "January", 'b': "Jan", 'A': "Monday", 'a': "Mon",
	'H': "15", 'I': "03", 'M': "04", 'S': "05", 'p': "PM", 'F': "2006-01-02", 'T': "15:04:05", 'Z': "MST", '%': "%",
}

func formatPinnedDate(arguments []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if len(arguments) != 1 || !arguments[0].IsString() {
		return jinja.Undefined(), fmt.Errorf("strftime_now takes one format")
	}
	format := arguments[0].AsString()
	var date strings.Builder
	for i := 0; i < len(format); i++ {
		if format[i] == '%' && i+1 < len(format) && dateLayouts[format[i+1]] != "" {
			i++
			date.WriteString(pinnedDate.Format(dateLayouts[format[i]]))
		} else {
			date.WriteByte(format[i])
		}
	}
	return jinja.NewString(date.String()), nil
}
