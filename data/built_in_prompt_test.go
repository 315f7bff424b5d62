package data

import (
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var builtInFormats = []Format{
	{},
	{System: "Be \"brief\" {{ 1 }} {% é \\", PromptTemplate: "Q:\t{question} %}\nAgain: {question}."},
	{Thinking: "off", PromptTemplate: BarePromptTemplate},
}

const thinkingTurns = turnsTemplate + `{% if enable_thinking is defined and not enable_thinking %}Briefly: {% endif %}`

func promptText(t *testing.T, encoder *Encoder, prompt Prompt) string {
	ids, err := encoder.Prompt(prompt)
	require.NoError(t, err)
	return encoder.Decode(ids)
}

func TestASavedTemplateWithThePromptBuiltInAsksAPlainQuestionAsWeDo(t *testing.T) {
	dir := tinyModel(t)
	for _, format := range builtInFormats {
		format.ChatTemplate = thinkingTurns
		ours := encoderFor(t, dir, format)
		saved := t.TempDir()
		require.NoError(t, ours.WithBuiltInPrompt().Save(saved))
		server := encoderFor(t, dir, Format{ChatTemplate: "{# not ours #}" + contentOf(t, saved, chatTemplateFile)})

		asked := Prompt{Question: "2 + 2?"}
		assert.Equal(t, promptText(t, ours, asked), promptText(t, server, userSays("2 + 2?")))
		assert.Equal(t, promptText(t, ours, asked), promptText(t, server, Prompt{Messages: ours.conversation(asked)}), "nothing is doubled")
		plain := Prompt{Messages: []Message{{roleUser, "a"}, {roleAssistant, "b"}, {roleUser, "c"}}}
		assert.Equal(t, promptText(t, ours, ours.Converse([]string{"a", "b", "c"})), promptText(t, server, plain))

		reopened := encoderFor(t, saved, Format{})
		assert.Equal(t, "<|user|>\nhi<|end|>\n<|assistant|>\n", promptText(t, reopened, userSays("hi")), "we read the model's own template")
	}
}

func TestOllamasTemplateWritesWhatOursDoes(t *testing.T) {
	dir := tinyModel(t)
	for _, format := range builtInFormats {
		format.ChatTemplate = thinkingTurns
		encoder := encoderFor(t, dir, format)
		source, err := encoder.WithBuiltInPrompt().OllamaTemplate()
		require.NoError(t, err)
		render := func(system string, messages ...Message) string {
			var text strings.Builder
			values := struct {
				System   string
				Messages []Message
			}{system, messages}
			require.NoError(t, template.Must(template.New("").Parse(source)).Execute(&text, values))
			return text.String()
		}
		turns := []Message{{roleUser, "a"}, {roleAssistant, "b"}, {roleUser, "c"}}
		assert.Equal(t, promptText(t, encoder, encoder.Converse([]string{"a", "b", "c"})), render("", turns...))

		format.System = "Mine."
		assert.Equal(t, promptText(t, encoderFor(t, dir, format), Prompt{Question: "a"}), render("Mine.", Message{roleSystem, "Mine."}, turns[0]))
	}
}
