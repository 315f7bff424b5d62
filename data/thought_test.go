package data

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encoderWith(t *testing.T, format Format) *Encoder {
	dir := t.TempDir()
	require.NoError(t, TrainTokenizer(dir, []string{"text"}, 260))
	encoder, err := NewEncoder(dir, format)
	require.NoError(t, err)
	return encoder
}

// textOf puts a bar between the context and what is trained on.
func textOf(t *testing.T, encoder *Encoder, line string) string {
	row, err := parseRow(Row{}, []byte(line))
	require.NoError(t, err)
	solution, err := ParseSolution(row)
	require.NoError(t, err)
	sequence, err := encoder.Encode(solution.Prompt, solution.Response)
	require.NoError(t, err)
	require.Len(t, sequence.StepEnds, len(solution.Response.Steps))
	return encoder.Decode(sequence.IDs[:sequence.Start]) + "¦" + encoder.Decode(sequence.IDs[sequence.Start:])
}

// opening opens a thought in every prompt, as R1's template does.
const opening = `{% for m in messages %}{{ m.content }}{{ '<|end|>' if m.role == 'assistant' else ':' }}{% endfor %}{{ '<think>\n' if add_generation_prompt else '' }}`

func TestAThoughtHasOnePairOfTags(t *testing.T) {
	encoder := encoderWith(t, Format{ChatTemplate: opening, PromptTemplate: "{question}"})
	assert.True(t, encoder.OpensThought())
	for row, want := range map[string]string{
		`"completion": "<think>\nr\n</think>\n\n4"`:                                       "q:<think>\n¦r\n</think>\n\n4<|end|>",
		`"completion": "r\n</think>\n\n4"`:                                                "q:<think>\n¦r\n</think>\n\n4<|end|>",
		`"completion": [{"role": "assistant", "reasoning_content": "r", "content": "4"}]`: "q:<think>\n¦r\n</think>\n\n4<|end|>",
		`"completion": "4"`:                                                     "q:<think>\n¦\n</think>\n\n4<|end|>",
		`"completion": "r", "finish_reason": "length"`:                          "q:<think>\n¦r",
		`"completion": "4", "chat_template_kwargs": {"enable_thinking": false}`: "q:<think>\n\n</think>\n\n¦4<|end|>",
	} {
		assert.Equal(t, want, textOf(t, encoder, `{"question": "q", `+row+`}`), row)
	}
}

func TestTheTemplateGetsTheThoughtTheToolsAndItsVariables(t *testing.T) {
	const template = `{{ tools | tojson(indent=1) if tools else '' }}{{ 'off ' if enable_thinking is false else '' }}` +
		`{% for m in messages %}{{ '[T]' + m.reasoning_content + '[/T]' if m.reasoning_content else '' }}{{ m.content }}<|end|>{% endfor %}`
	const reply = `"prompt": [{"role": "user", "content": "q"}], "completion": [{"role": "assistant", "reasoning_content": "a\n\nb", "content": "4"}]`
	encoder := encoderWith(t, Format{ChatTemplate: template, Thinking: "off"})
	assert.Equal(t, "off q<|end|>¦[T]a\n\nb[/T]4<|end|>", textOf(t, encoder, `{`+reply+`}`))
	assert.Equal(t, "[\n {\n  \"z\": 1,\n  \"a\": \"<\"\n }\n]q<|end|>¦[T]a\n\nb[/T]4<|end|>",
		textOf(t, encoder, `{`+reply+`, "tools": [{"z": 1, "a": "<"}], "chat_template_kwargs": "{\"enable_thinking\": true}"}`))
}

func TestAJudgesVerdictFollowsAClosedThought(t *testing.T) {
	encoder := encoderWith(t, Format{ChatTemplate: opening})
	example, err := encoder.Verdicts(UserTurn("q").WithoutThought(), "", "Y", "N")
	require.NoError(t, err)
	assert.Equal(t, "q:<think>\n\n</think>\n\nY", encoder.Decode(example[0].IDs))
}

func TestAThoughtIsCutAtItsBlankLinesWhateverTheReplyHas(t *testing.T) {
	assert.Equal(t, []string{"<think>\na\n\n", "b\n\n</think>\n\n", "Step 1: c\n\nd\n", "The answer is: 4"},
		SplitSteps("<think>\na\n\nb\n\n</think>\n\nStep 1: c\n\nd\nThe answer is: 4"))
}

// The wanted texts are jinja2's, with trim_blocks and lstrip_blocks.
func TestATagTrimsOnlyTheTextBesideIt(t *testing.T) {
	for source, want := range map[string]string{
		"{% for m in messages %}Question: {{ m.content }}{%- else %}{% endfor %}": "Question: q",
		"{% for m in messages %}{{ m.content }}\n{% endfor %}A:":                  "q\nA:",
		"a \n  {% if true %}\n b {#- c -#} \\ \"{{ '}}' }}\n  {%+ endif +%}\n":    "a \n b\\ \"}}\n  ",
		"{% raw %} {{ x }} {%- endraw %}\n y":                                     " {{ x }} y",
	} {
		template, err := newChatTemplate(source, namedTokens{}, encoderWith(t, Format{}).tokenizer)
		require.NoError(t, err, source)
		rendered, err := template.render(conversation{messages: UserTurn("q").Messages}, true)
		require.NoError(t, err, source)
		assert.Equal(t, want, rendered.text, source)
	}
}

func TestATokenThatOnlyTheConfigListsIsAToken(t *testing.T) {
	for name, content := range map[string]string{
		tokenizerConfigFile: `{"eos_token": "<|end|>", "added_tokens_decoder": {"260": {"content": "<think>"}}}`,
		addedTokensFile:     `{"<think>": 260}`,
	} {
		dir := t.TempDir()
		require.NoError(t, TrainTokenizer(dir, []string{"text"}, 260))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		encoder, err := NewEncoder(dir, Format{})
		require.NoError(t, err)
		ids, err := encoder.Prompt(Prompt{Text: "<think>"})
		require.NoError(t, err)
		assert.Equal(t, []int32{260}, ids, name)
	}
}

func TestAWrittenSolutionGetsTheTemplatesLeadingSpace(t *testing.T) {
	encoder := encoderWith(t, Format{ChatTemplate: `{% for m in messages %}{{ ' ' + m.content + '<|end|>' if m.role == 'assistant' else m.content }}{% endfor %}`})
	assert.Equal(t, []string{" a", "b"}, encoder.WithLead(Response{Steps: []string{"a", "b"}}).Steps)
	assert.Equal(t, []string{" a"}, encoder.WithLead(Response{Steps: []string{" a"}}).Steps)
}
