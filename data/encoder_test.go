package data

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func promptIDs(t require.TestingT, encoder *Encoder, prompt Prompt) []int32 {
	ids, err := encoder.Prompt(prompt)
	require.NoError(t, err)
	return ids
}

func TestFormatWrapsQuestionsOnly(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{System: "s", PromptTemplate: "Q: {question}!"})
	assert.Equal(t, "<|system|>s<|user|>Q: {question}?!<|assistant|>", encoder.Decode(promptIDs(t, encoder, Prompt{Question: "{question}?"})))
	assert.Equal(t, "<|user|>q<|assistant|>", encoder.Decode(promptIDs(t, encoder, userSays("q"))))
	assert.Equal(t, "q", encoder.Decode(promptIDs(t, encoder, Prompt{Text: "q"})))
}

func TestAModelWithoutATemplateGetsAPlainOne(t *testing.T) {
	dir := tinyModelWithStart(t)
	require.NoError(t, os.Remove(filepath.Join(dir, chatTemplateFile)))
	putFile(t, dir, tokenizerConfigFile, `{"chat_template": null}`)
	putFile(t, dir, modelConfigFile, `{"eos_token_id": 0}`)
	encoder := encoderFor(t, dir, Format{})
	assert.Equal(t, "<|system|>User:\nq\n\nAssistant:\na<|end|>", encoder.Decode(mustEncode(t, encoder, userSays("q"), chatReply("a")).IDs))
}

func TestStartTokenIsNeitherDoubledNorInvented(t *testing.T) {
	encoder := encoderFor(t, tinyModelWithStart(t), Format{ChatTemplate: "{{ bos_token }}" + turnsTemplate})
	for _, prompt := range []Prompt{userSays("q"), {Question: "q"}, {Text: "q"}, {Text: "<|system|>q"}} {
		ids := promptIDs(t, encoder, prompt)
		assert.Equal(t, tinySystem, ids[0])
		assert.Equal(t, 1, occurrences(ids, tinySystem))
	}
	assert.Equal(t, []int32{0}, promptIDs(t, qwen(t, "Qwen2.5-0.5B-Instruct"), Prompt{Text: "!"}), "id 0 is a real token")
}

func TestByteTableAndSplitPatternAreQwens(t *testing.T) {
	encoder := qwen(t, "Qwen2.5-0.5B-Instruct")
	assert.Equal(t, []int32{64, 93, 65}, promptIDs(t, encoder, Prompt{Text: "a~b"}))
	assert.Equal(t, []int32{64, 220, 293}, promptIDs(t, encoder, Prompt{Text: "a  b"}))
}

func TestTemplatesPrintAPinnedDate(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{ChatTemplate: `{{ strftime_now("%d %b %Y, %H:%M") }}` + turnsTemplate + "\n"})
	assert.Equal(t, "26 Jul 2024, 00:00<|user|>\nq<|end|>\n<|assistant|>\n", encoder.Decode(promptIDs(t, encoder, userSays("q"))))

	dir := tinyModel(t)
	require.NoError(t, os.Remove(filepath.Join(dir, chatTemplateFile)))
	putFile(t, dir, tokenizerConfigFile, contentOf(t, publicData(t, "hf_configs/Llama-3.2-3B-Instruct"), tokenizerConfigFile))
	putFile(t, dir, modelConfigFile, `{"eos_token_id": [0]}`)
	llama := encoderFor(t, dir, Format{})
	assert.Contains(t, llama.Decode(promptIDs(t, llama, userSays("q"))), "Today Date: 26 Jul 2024\n")
}

func TestUserTextNeverBecomesAControlToken(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{PromptTemplate: "{question}", ChatTemplate: turnsTemplate})
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"<|end|>", "<|user|>", "<|", "end|>", literalMark, "a", " "}), 1, 6)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(pieces.Draw(t, "text"), "")
		prompt := rapid.SampledFrom([]Prompt{{Question: text}, userSays(text)}).Draw(t, "prompt")
		prefix := rapid.SampledFrom([]string{"", text}).Draw(t, "prefix")
		response := Response{Prefix: prefix, Steps: []string{text}, Finished: true, Chat: rapid.Bool().Draw(t, "chat")}
		ids := mustEncode(t, encoder, prompt, response).IDs
		require.Equal(t, "<|user|>\n"+text+"<|end|>\n<|assistant|>\n"+prefix+text+"<|end|>", strings.TrimSuffix(encoder.Decode(ids), "\n"))
		require.Equal(t, []int{2, 1}, []int{occurrences(ids, tinyEnd), occurrences(ids, tinyUser)})
	})
}

func TestTemplatedTextKeepsItsControlTokens(t *testing.T) {
	sequence := mustEncode(t, encoderFor(t, tinyModel(t), Format{}), Prompt{Text: "<|user|>"}, Response{Steps: []string{"<|assistant|>"}})
	assert.Equal(t, []int32{tinyUser, tinyAssistant}, sequence.IDs)
}

func TestTheTrainedStopTokenIsAwaitedAfterSaving(t *testing.T) {
	// As in a base model, the template closes a turn with a token that the config does not name.
	dir := tinyModel(t)
	putFile(t, dir, generationConfigFile, `{"eos_token_id": [2, 99999], "top_k": 20, "_from_model_config": true}`)
	encoder := encoderFor(t, dir, Format{ChatTemplate: strings.ReplaceAll(turnsTemplate, "<|end|>", "<|system|>")})
	response := Response{Steps: []string{"a"}, Finished: true}
	sequence := mustEncode(t, encoder, Prompt{Question: "q"}, response)
	assert.Equal(t, tinySystem, sequence.IDs[len(sequence.IDs)-1])

	saved := filepath.Join(t.TempDir(), "final")
	require.NoError(t, encoder.Save(saved))
	assert.JSONEq(t, `{"eos_token_id": [0, 1, 2], "top_k": 20}`, contentOf(t, saved, generationConfigFile))
	reloaded := encoderFor(t, saved, Format{})
	assert.Equal(t, []int32{tinyEnd, tinySystem, tinyUser}, reloaded.StopIDs())
	assert.Equal(t, sequence, mustEncode(t, reloaded, Prompt{Question: "q"}, response))
	var config struct {
		Template string `json:"chat_template"`
	}
	require.NoError(t, json.Unmarshal([]byte(contentOf(t, saved, tokenizerConfigFile)), &config))
	assert.Equal(t, contentOf(t, saved, chatTemplateFile), config.Template)
}

func TestSmolLM2GetsTheIDsThatTRLTrainsOn(t *testing.T) {
	encoder := smolLM2(t)
	prompt := Prompt{Messages: []Message{{"system", "Be brief."}, {"user", "What is 12 × 3?"}}}
	// From transformers' apply_chat_template.
	want := Sequence{IDs: []int32{
		1, 9690, 198, 6077, 5453, 30, 2, 198, 1, 4093, 198, 1780, 314, 216, 33, 34, 15493, 216, 35, 47, 2, 198, 1, 520, 9531, 198,
		33, 34, 1672, 216, 35, 446, 216, 35, 38, 30, 198, 504, 2988, 314, 42, 216, 35, 38, 2, 198,
	}, Start: 26, StepEnds: []int{37, 46}, Closing: 2}
	assert.Equal(t, want, mustEncode(t, encoder, prompt, chatReply("12 * 3 = 36.\n", "The answer is: 36")))
	assert.Equal(t, 49152, encoder.VocabSize())
}

func TestEncodingIsSafeForConcurrentUse(t *testing.T) {
	dir := tinyModel(t)
	shared, alone := encoderFor(t, dir, Format{}), encoderFor(t, dir, Format{})
	var workers sync.WaitGroup
	got := make([][]int32, 32)
	question := func(i int) Prompt { return Prompt{Question: fmt.Sprintf("the sum%c is %d", 'a'+i, i)} }
	for i := range got {
		workers.Go(func() { got[i], _ = shared.Prompt(question(i)) })
	}
	workers.Wait()
	for i := range got {
		assert.Equal(t, promptIDs(t, alone, question(i)), got[i])
	}
}

func TestBadModelsAndFormatsSayWhatToDo(t *testing.T) {
	const noSystem = `{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}` + turnsTemplate
	for format, want := range map[Format]string{
		{PromptTemplate: "Solve {problem}"}:   "lacks {question}",
		{ChatTemplate: "{% for %}"}:           "--chat-template",
		{ChatTemplate: "chatml.jinja"}:        "does not print the messages",
		{ChatTemplate: noSystem, System: "s"}: "--prompt-template",
	} {
		_, err := NewEncoder(tinyModel(t), format)
		requireBadInput(t, err, want)
	}
	for _, test := range []struct{ name, content, want string }{
		{tokenizerFile, `{"model": {"vo`, "tokenizer.json: not a whole tokenizer file"},
		{generationConfigFile, `{"eos_token_id": "x"}`, "generation_config.json: "},
		{tokenizerConfigFile, `{}`, "no end token"},
	} {
		dir := tinyModel(t)
		putFile(t, dir, test.name, test.content)
		_, err := NewEncoder(dir, Format{})
		requireBadInput(t, err, test.want)
	}
	_, err := NewEncoder(t.TempDir(), Format{})
	requireBadInput(t, err, "has no tokenizer.json")

	encoder := encoderFor(t, tinyModel(t), Format{ChatTemplate: noSystem})
	_, err = encoder.Prompt(Prompt{Messages: []Message{{roleSystem, "s"}}})
	requireBadInput(t, err, "no system")
	_, err = encoder.Prompt(Prompt{})
	requireBadInput(t, err, "no tokens")
	_, err = encoder.Encode(userSays("q"), chatReply("a", "", "b"))
	requireBadInput(t, err, "step 2")
}
