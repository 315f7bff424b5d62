package data

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/tokenizer"
)

const questionPlaceholder = "{question}"

// DefaultPromptTemplate asks for steps and for a last line that the grader finds.
const DefaultPromptTemplate = questionPlaceholder + "\nSolve it step by step. End with the line \"" + answerLead + " ...\""

// BarePromptTemplate adds nothing to a question.
const BarePromptTemplate = questionPlaceholder

// Format says how a Question becomes a prompt. The zero value is the default.
type Format struct {
	System         string `json:"system"`             // a system message for questions; "" leaves it to the chat template
	PromptTemplate string `json:"prompt_template"`    // the user's turn, with {question} in it
	ChatTemplate   string `json:"chat_template"`      // Jinja source that replaces the model's, for Messages too
	Thinking       string `json:"thinking,omitempty"` // "on" or "off" sets the template's enable_thinking; "" leaves it
}

// Encoder turns prompts and responses into a model's ids. It is safe for concurrent use.
type Encoder struct {
	format    Format
	files     *modelFiles
	tokenizer *tokenizer.Tokenizer
	template  *chatTemplate
	builtIn   string // what Save puts before the template; see WithBuiltInPrompt

	lead, tail string  // see replyFrame
	tailIDs    []int32 // always hold an end token
	turnEnd    int32   // ends a response to a templated prompt
	textEnd    int32   // ends a response to a Text prompt
	stopIDs    []int32
}

// NewEncoder reads the tokenizer, chat template and end tokens of the model in dir.
func NewEncoder(dir string, format Format) (*Encoder, error) {
	format.PromptTemplate = cmp.Or(format.PromptTemplate, DefaultPromptTemplate)
	if !strings.Contains(format.PromptTemplate, questionPlaceholder) {
		return nil, input.Errorf("the prompt template %q lacks %s; put that where the problem goes", excerpt(format.PromptTemplate), questionPlaceholder)
	}
	if !slices.Contains([]string{"", "on", "off"}, format.Thinking) {
		return nil, input.Errorf("--thinking is %q; use on or off", format.Thinking)
	}
	files, err := readModelFiles(dir)
	if err != nil {
		return nil, err
	}
	e := &Encoder{format: format, files: files}
	e.tokenizer, err = tokenizer.New(files.contents[tokenizerFile], string(files.tokens.Start), string(files.tokens.End))
	if err != nil {
		return nil, input.Errorf("%s: %w", filepath.Join(dir, tokenizerFile), err)
	}
	configured := e.configuredEnds()
	if err := e.loadTemplate(); err != nil {
		return nil, input.Errorf("the chat template for %s does not work (%w); give Jinja source that does with --chat-template", dir, err)
	}
	if !e.chooseEnds(configured) {
		return nil, input.Errorf(`%s names no end token that its tokenizer has; set "eos_token" in %s`, dir, tokenizerConfigFile)
	}
	if _, err := e.template.render(conversation{messages: e.conversation(Prompt{Question: "question"})}, true); err != nil {
		return nil, input.Errorf("the chat template for %s takes no system message (%w); move the text of --system into --prompt-template", dir, err)
	}
	return e, nil
}

// configuredEnds lists the end tokens that the files name, the tokenizer's own first.
func (e *Encoder) configuredEnds() []int32 {
	ends := slices.DeleteFunc(slices.Clone(e.files.endIDs), func(id int32) bool { return id < 0 || int(id) >= e.VocabSize() })
	if id, known := e.tokenizer.ID(string(e.files.tokens.End)); known {
		return slices.Insert(ends, 0, id)
	}
	e.files.tokens.End = ""
	if i := slices.IndexFunc(ends, e.tokenizer.IsAdded); i >= 0 {
		e.files.tokens.End = tokenName(e.Decode(ends[i : i+1]))
	}
	return ends
}

func (e *Encoder) loadTemplate() (err error) {
	source := cmp.Or(e.format.ChatTemplate, e.files.chatTemplate, e.Decode(e.tokenizer.StartIDs())+plainTemplate)
	if e.template, err = newChatTemplate(source, e.files.tokens, e.tokenizer); err != nil {
		return err
	}
	e.template.thinking = e.format.Thinking
	if e.format.Thinking == "on" && !strings.Contains(source, thinkingVariable) && !strings.Contains(source, thoughtStart) {
		progress.Warnf("--thinking is on, and the chat template knows nothing of thoughts, so that changes nothing")
	}
	e.lead, e.tail, err = e.template.replyFrame()
	return err
}

// chooseEnds takes the token that closes the template's turn for the one to train on: a base
// model's eos_token is often another. It reports whether there is any end token.
func (e *Encoder) chooseEnds(configured []int32) bool {
	e.tailIDs = appendIDs(nil, e.tokenizer.Encode(e.tail, tokenizer.Options{Continues: true}))
	closer := slices.IndexFunc(e.tailIDs, e.tokenizer.IsAdded)
	if closer < 0 {
		if len(configured) == 0 {
			return false
		}
		// Without an end token a tuned model would never stop.
		closer = len(e.tailIDs)
		e.tailIDs = append(e.tailIDs, configured[0])
	}
	e.turnEnd = e.tailIDs[closer]
	ends := append(configured, e.turnEnd)
	e.textEnd = ends[0]
	e.files.tokens.End = cmp.Or(e.files.tokens.End, tokenName(e.Decode(ends[:1])))
	e.stopIDs = slices.Compact(slices.Sorted(slices.Values(ends)))
	return true
}

func (f Format) userTurn(question string) Message {
	return Message{roleUser, strings.ReplaceAll(f.PromptTemplate, questionPlaceholder, question)}
}

// conversation is nil for a Text prompt.
func (e *Encoder) conversation(prompt Prompt) []Message {
	if prompt.Question == "" {
		return prompt.Messages
	}
	question := e.format.userTurn(prompt.Question)
	if e.format.System == "" {
		return []Message{question}
	}
	return []Message{{roleSystem, e.format.System}, question}
}

// Prompt returns the ids that a model continues from. There is at least one.
func (e *Encoder) Prompt(prompt Prompt) ([]int32, error) {
	defer takeTurn(len(prompt.String()))()
	ids, _, err := e.encodePrompt(prompt)
	return ids, err
}

func (e *Encoder) encodePrompt(prompt Prompt) (ids []int32, text string, err error) {
	if err := checkLength("prompt", len(prompt.String())); err != nil {
		return nil, "", err
	}
	if messages := e.conversation(prompt); len(messages) > 0 {
		rendered, err := e.template.render(conversation{messages: messages, variables: prompt.Variables}, true)
		if err != nil {
			return nil, "", input.Errorf("the chat template refuses the conversation (%w); change its turns, or give another --chat-template", err)
		}
		text = rendered.text
		ids = appendIDs(nil, e.tokenizer.Encode(text, tokenizer.Options{Literal: func(offset int) bool { return rendered.literal[offset] }}))
	} else if prompt.Text != "" {
		text = prompt.Text
		ids = appendIDs(nil, e.tokenizer.Encode(text, tokenizer.Options{}))
		if start := e.tokenizer.StartIDs(); !slices.Equal(start, ids[:min(len(start), len(ids))]) {
			ids = append(start, ids...)
		}
	}
	if len(ids) == 0 {
		return nil, "", input.Errorf("the prompt has no tokens, and a response needs one to follow; fill it in")
	}
	return ids, text, nil
}

// longestText is about a million tokens. Tokenizing takes some hundred bytes of memory for each byte.
const longestText = 4 << 20

var encoding sync.RWMutex

// takeTurn lets short texts be encoded together, and a long one only by itself. That bounds the memory,
// which the guard on another goroutine's chat template would also take for its own.
func takeTurn(bytes int) (done func()) {
	if bytes > longestText/32 {
		encoding.Lock()
		return encoding.Unlock
	}
	encoding.RLock()
	return encoding.RUnlock
}

// CheckLengths refuses a prompt or a response that is too long to tokenize, as an Encoder would.
func CheckLengths(prompt, response string) error {
	return cmp.Or(checkLength("prompt", len(prompt)), checkLength("response", len(response)))
}

func checkLength(what string, bytes int) error {
	if bytes > longestText {
		return input.Errorf("the %s has %.1f MiB of text, and the limit is %d; shorten or remove the row", what, float64(bytes)/(1<<20), longestText>>20)
	}
	return nil
}

// Decode returns the text of generated ids. Special tokens are spelled out and a leading space is kept.
func (e *Encoder) Decode(ids []int32) string { return e.tokenizer.Decode(ids) }

// Count is how many tokens a generated text has.
func (e *Encoder) Count(text string) int {
	return len(e.tokenizer.Encode(text, tokenizer.Options{Continues: true}))
}

// StopIDs lists every end token, including the one that closes a turn of the chat template.
func (e *Encoder) StopIDs() []int32 { return slices.Clone(e.stopIDs) }

// VocabSize is one more than the highest id. A model's embedding may have more rows.
func (e *Encoder) VocabSize() int { return e.tokenizer.Size() }

// WritesTextWithin reports whether all ordinary text and every end token have ids below count.
// Gemma 3's text models lack a row for the tokenizer's last id, which stands for an image.
func (e *Encoder) WritesTextWithin(count int) bool {
	for id := count; id < e.VocabSize(); id++ {
		if !e.tokenizer.IsAdded(int32(id)) {
			return false
		}
	}
	return int(slices.Max(e.stopIDs)) < count
}

func appendIDs(ids []int32, tokens []tokenizer.Token) []int32 {
	ids = slices.Grow(ids, len(tokens))
	for _, token := range tokens {
		ids = append(ids, token.ID)
	}
	return ids
}
