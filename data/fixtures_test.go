package data

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/internal/hub"
	"fullstep/internal/input"
)

// TestMain fixes rapid's seed. A flag on the command line still overrides it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func rowFrom(t *testing.T, object string) Row {
	t.Helper()
	rows, err := collectRows(strings.NewReader(object), "rows.jsonl", 0)
	require.NoError(t, err)
	return rows[0]
}

func requireBadInput(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorContains(t, err, want)
	require.True(t, input.IsBad(err), "not marked as bad input: %v", err)
}

// publicData finds a file in the folder of public data sets that FULLSTEP_TEST_DATA names, or skips the test.
func publicData(t *testing.T, name string) string {
	path := filepath.Join(os.Getenv("FULLSTEP_TEST_DATA"), name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs %s in FULLSTEP_TEST_DATA", name)
	}
	return path
}

func contentOf(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func putFile(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// The ids of the tiny model's special tokens.
const tinyEnd, tinySystem, tinyUser, tinyAssistant int32 = 0, 1, 2, 3

// turnsTemplate closes each turn as ChatML does, with an end token and a line break.
const turnsTemplate = `{% for m in messages %}{{ '<|' + m.role + '|>\n' + m.content + '<|end|>\n' }}{% endfor %}` +
	`{% if add_generation_prompt %}{{ '<|assistant|>\n' }}{% endif %}`

// tinyModel's vocabulary has " $", "\n\n" and whole words, so tokens can cross boundaries.
func tinyModel(t *testing.T) string {
	dir := t.TempDir()
	texts := []string{"Answer: $46. Step one: the sum is x = 2.\n\n", "so the answer is the sum\n\n", "Step two ки so\n  "}
	require.NoError(t, TrainTokenizer(dir, slices.Repeat(texts, 2), 400))
	return dir
}

// tinyModelWithStart puts <|system|> before every text, as Llama's tokenizer does with its start token.
func tinyModelWithStart(t *testing.T) string {
	dir := tinyModel(t)
	putFile(t, dir, tokenizerFile, strings.Replace(contentOf(t, dir, tokenizerFile), `"post_processor":null`, `"post_processor": {
		"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
		"special_tokens": {"s": {"ids": [1]}}}`, 1))
	putFile(t, dir, specialTokensFile, `{"bos_token": {"content": "<|system|>"}}`)
	return dir
}

func encoderFor(t *testing.T, dir string, format Format) *Encoder {
	t.Helper()
	encoder, err := NewEncoder(dir, format)
	require.NoError(t, err)
	return encoder
}

func smolLM2(t *testing.T) *Encoder {
	if testing.Short() {
		t.Skip("downloads a tokenizer")
	}
	dir, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.WithoutWeights)
	require.NoError(t, err)
	return encoderFor(t, dir, Format{})
}

var qwenEncoders = map[string]*Encoder{}

// qwen joins Qwen2.5's vocabulary to the named model's added tokens and chat template.
func qwen(t *testing.T, model string) *Encoder {
	vocabulary, config := publicData(t, "hf_configs/Qwen2.5-0.5B-Instruct"), contentOf(t, publicData(t, "hf_configs/"+model), tokenizerConfigFile)
	if qwenEncoders[model] != nil {
		return qwenEncoders[model]
	}
	var listed struct {
		Added map[int]json.RawMessage `json:"added_tokens_decoder"`
	}
	require.NoError(t, json.Unmarshal([]byte(config), &listed))
	var added []string
	for id, token := range listed.Added {
		added = append(added, fmt.Sprintf(`{"id": %d, %s`, id, token[1:]))
	}
	merges, err := json.Marshal(strings.Split(strings.TrimSpace(strings.TrimPrefix(contentOf(t, vocabulary, "merges.txt"), "#version: 0.2")), "\n"))
	require.NoError(t, err)
	const pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	const byteLevel = `{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}`
	dir := t.TempDir()
	putFile(t, dir, tokenizerConfigFile, config)
	putFile(t, dir, tokenizerFile, fmt.Sprintf(`{"added_tokens": [%s], "normalizer": {"type": "NFC"}, "decoder": %s,
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
			{"type": "Split", "pattern": {"Regex": %q}, "behavior": "Isolated", "invert": false}, %[2]s]},
		"model": {"type": "BPE", "vocab": %[4]s, "merges": %[5]s}}`,
		strings.Join(added, ","), byteLevel, pattern, contentOf(t, vocabulary, "vocab.json"), merges))
	qwenEncoders[model] = encoderFor(t, dir, Format{})
	return qwenEncoders[model]
}

func userSays(content string) Prompt { return Prompt{Messages: []Message{{roleUser, content}}} }

func chatReply(steps ...string) Response { return Response{Steps: steps, Finished: true, Chat: true} }

func mustEncode(t require.TestingT, encoder *Encoder, prompt Prompt, response Response) Sequence {
	sequence, err := encoder.Encode(prompt, response)
	require.NoError(t, err)
	return sequence
}

func trainedIDs(sequence Sequence) []int32 { return sequence.IDs[sequence.Start:] }

func decodedSteps(encoder *Encoder, sequence Sequence) []string {
	var steps []string
	start := sequence.Start
	for _, end := range sequence.StepEnds {
		steps = append(steps, encoder.Decode(sequence.IDs[start:end]))
		start = end
	}
	return steps
}

func occurrences(ids []int32, id int32) int {
	return len(ids) - len(slices.DeleteFunc(slices.Clone(ids), func(other int32) bool { return other == id }))
}

func collectRows(source io.Reader, name string, limit int) (rows []Row, err error) {
	err = readRows(source, name, &sink{limit: limit, visit: func(row Row) error {
		rows = append(rows, row)
		return nil
	}})
	return rows, err
}
