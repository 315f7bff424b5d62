package data

// An exported model has its Format built into its chat template, so that a server asks a plain question as we do.

import (
	"cmp"
	"fmt"
	"strings"

	"fullstep/internal/gguf"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/tokenizer"
)

// The marks around what is built in. The last tag keeps Jinja from trimming the start of the model's own template.
const (
	builtInStart = "{#- fullstep: the prompt that this model was trained with -#}\n"
	builtInEnd   = "{#- fullstep: the model's own template -#}\n{{- '' }}"
)

// withoutBuiltInPrompt is the model's own template. We apply the Format ourselves, and not to conversations.
func withoutBuiltInPrompt(source string) string {
	if _, own, found := strings.Cut(source, builtInEnd); found && strings.HasPrefix(source, builtInStart) {
		return own
	}
	return source
}

var jinjaEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

func jinjaString(text string) string { return `"` + jinjaEscapes.Replace(text) + `"` }

// builtIn is Jinja that rewrites the messages as the Format would. It leaves a client's own system message, and
// a turn that has the prompt's wording already.
func (f Format) builtIn() string {
	var lines []string
	if f.Thinking != "" {
		lines = append(lines, fmt.Sprintf(`set %s = %t`, thinkingVariable, f.Thinking == "on"))
	}
	if f.System != "" {
		lines = append(lines,
			`if messages[0]["role"] != "system"`,
			`set messages = [{"role": "system", "content": `+jinjaString(f.System)+`}] + messages`,
			`endif`)
	}
	if f.PromptTemplate != BarePromptTemplate {
		parts := lists.Map(strings.Split(f.PromptTemplate, questionPlaceholder), jinjaString)
		worded := fmt.Sprintf(`message["content"].startswith(%s) and message["content"].endswith(%s)`, parts[0], parts[len(parts)-1])
		lines = append(lines,
			`set fullstep = namespace(turns=[])`,
			`for message in messages`,
			`if message["role"] == "user" and message["content"] is string and not (`+worded+`)`,
			`set fullstep.turns = fullstep.turns + [{"role": "user", "content": `+strings.Join(parts, ` + message["content"] + `)+`}]`,
			`else`,
			`set fullstep.turns = fullstep.turns + [message]`,
			`endif`,
			`endfor`,
			`set messages = fullstep.turns`)
	}
	if lines == nil {
		return ""
	}
	return builtInStart + "{%- " + strings.Join(lines, " -%}\n{%- ") + " -%}\n" + builtInEnd
}

// WithBuiltInPrompt gives an encoder that encodes alike, and saves a chat template with the Format built in.
func (e *Encoder) WithBuiltInPrompt() *Encoder {
	changed := *e
	changed.builtIn = e.format.builtIn()
	return &changed
}

func (e *Encoder) savedTemplate() string { return e.builtIn + e.template.source }

// Converse is the prompt for a conversation of questions and replies in turn, which begins and ends with a question.
func (e *Encoder) Converse(turns []string) Prompt {
	messages := e.conversation(Prompt{Question: turns[0]})
	for i := 1; i+1 < len(turns); i += 2 {
		messages = append(messages, Message{roleAssistant, turns[i]}, e.format.userTurn(turns[i+1]))
	}
	return Prompt{Messages: messages}
}

// AddToGGUF describes the tokenizer and the saved chat template to llama.cpp, for an embedding of size rows.
func (e *Encoder) AddToGGUF(header *gguf.Header, size int) error {
	header.Int("tokenizer.ggml.eos_token_id", int(e.turnEnd))
	header.Int("tokenizer.ggml.eot_token_id", int(e.textEnd))
	header.Text("tokenizer.chat_template", e.savedTemplate())
	return tokenizer.AddToGGUF(header, e.files.contents[tokenizerFile], size)
}

// OllamaTemplate is the saved chat template as a Go template, for a system message and turns of text.
// It is pieced together from what the Jinja one writes around those.
func (e *Encoder) OllamaTemplate() (string, error) {
	const probe = "9f3a7c"
	format := Format{PromptTemplate: BarePromptTemplate}
	if e.builtIn != "" {
		format = e.format
	}
	around := func(roles ...string) ([]string, error) {
		messages := lists.Map(roles, func(role string) Message { return Message{role, probe} })
		rendered, err := e.template.render(conversation{messages: messages}, true)
		pieces := strings.Split(strings.TrimPrefix(rendered.text, e.Decode(e.tokenizer.StartIDs())), probe) // Ollama adds those ids
		if len(pieces) != len(roles)+1 {
			return nil, cmp.Or(err, input.Errorf("it does not write each message once"))
		}
		return lists.Map(pieces, goText), nil
	}
	turns, err := around(roleUser, roleAssistant, roleUser)
	if err != nil {
		return "", err
	}
	opening := turns[0]
	if system, err := around(roleSystem, roleUser); err == nil { // some templates take no system message
		if format.System != "" {
			opening = system[0] + goText(format.System) + system[1]
		}
		opening = "{{ if .System }}" + system[0] + "{{ .System }}" + system[1] + "{{ else }}" + opening + "{{ end }}"
	}
	question := strings.Join(lists.Map(strings.Split(format.PromptTemplate, questionPlaceholder), goText), "{{ .Content }}")
	return opening + "\n{{- range $i, $_ := .Messages }}" +
		"\n{{- if eq .Role \"user\" }}" + question +
		"\n{{- if eq (len (slice $.Messages $i)) 1 }}" + turns[3] + "{{ else }}" + turns[1] + "{{ end }}" +
		"\n{{- else if eq .Role \"assistant\" }}{{ .Content }}" + turns[2] + "{{ end }}" +
		"\n{{- end }}", nil
}

// goText makes any text a part of a Go template.
func goText(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("{{ %q }}", text)
}
