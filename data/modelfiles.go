package data

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"fullstep/internal/charset"
	"fullstep/internal/input"
	"fullstep/internal/tokenizer"
)

const (
	tokenizerFile        = "tokenizer.json"
	tokenizerConfigFile  = "tokenizer_config.json"
	specialTokensFile    = "special_tokens_map.json"
	addedTokensFile      = "added_tokens.json"
	chatTemplateFile     = "chat_template.jinja"
	generationConfigFile = "generation_config.json"
	modelConfigFile      = "config.json"
)

// faithfulClass is the tokenizer_class that makes transformers follow tokenizer.json. Its other classes rebuild the pipeline
// from their own code: GPT2Tokenizer, which SmolLM2 names, drops the rule that splits digits.
const faithfulClass = "PreTrainedTokenizerFast"

// modelFiles holds what a model's folder says about text, so that Save needs no second look at it.
type modelFiles struct {
	contents     map[string][]byte // as UTF-8, by file name, for those present
	tokens       namedTokens
	chatTemplate string
	endIDs       []int32
}

type namedTokens struct {
	Start   tokenName `json:"bos_token"`
	End     tokenName `json:"eos_token"`
	Padding tokenName `json:"pad_token"`
	Unknown tokenName `json:"unk_token"`
}

// tokenName is written as a string or as {"content": …}.
type tokenName string

func (n *tokenName) UnmarshalJSON(content []byte) error {
	if content[0] != '{' {
		return json.Unmarshal(content, (*string)(n))
	}
	return json.Unmarshal(content, &struct {
		Content *string `json:"content"`
	}{(*string)(n)})
}

// templateSource is written as a string or as a list of named templates.
type templateSource string

func (s *templateSource) UnmarshalJSON(content []byte) error {
	if content[0] != '[' {
		return json.Unmarshal(content, (*string)(s))
	}
	var templates []struct{ Name, Template string }
	err := json.Unmarshal(content, &templates)
	for _, named := range templates {
		if named.Name == "default" {
			*s = templateSource(named.Template)
		}
	}
	return err
}

// idList is written as one id or as a list.
type idList []int32

func (l *idList) UnmarshalJSON(content []byte) error {
	if content[0] != '[' && string(content) != "null" {
		content = slices.Concat([]byte("["), content, []byte("]"))
	}
	return json.Unmarshal(content, (*[]int32)(l))
}

// readTextFiles reads those of a model's text files that dir has. Only the tokenizer is required.
func readTextFiles(dir string) (map[string][]byte, error) {
	contents := map[string][]byte{}
	for _, name := range []string{tokenizerFile, tokenizerConfigFile, specialTokensFile, addedTokensFile, chatTemplateFile, generationConfigFile, modelConfigFile} {
		path := filepath.Join(dir, name)
		stored, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && name == tokenizerFile:
			return nil, input.Errorf("%s has no %s; check the folder, or write the file with transformers' AutoTokenizer and save_pretrained", dir, name)
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, unreadable(path, err)
		}
		if name == chatTemplateFile {
			contents[name], err = stored, charset.CheckTemplate(path, stored)
		} else {
			contents[name], err = charset.Decode(path, stored)
		}
		if err != nil {
			return nil, err
		}
	}
	return contents, nil
}

func readModelFiles(dir string) (*modelFiles, error) {
	contents, err := readTextFiles(dir)
	if err != nil {
		return nil, err
	}
	if contents[tokenizerFile], err = withAddedTokens(contents); err != nil {
		return nil, input.Errorf("%s: the added tokens cannot be read (%w); mend the tokenizer's files, or download them again", dir, err)
	}
	files := &modelFiles{contents: contents}
	var config struct {
		ChatTemplate templateSource `json:"chat_template"`
	}
	var older namedTokens // from the file that older models name them in
	var generation, model struct {
		EndIDs idList `json:"eos_token_id"`
	}
	for _, part := range []struct {
		name string
		into any
	}{
		{tokenizerConfigFile, &config}, {tokenizerConfigFile, &files.tokens}, {specialTokensFile, &older},
		{generationConfigFile, &generation}, {modelConfigFile, &model},
	} {
		if content, present := files.contents[part.name]; present {
			if err := json.Unmarshal(content, part.into); err != nil {
				return nil, input.Errorf("%s: %w; mend the file or download it again", filepath.Join(dir, part.name), err)
			}
		}
	}
	files.tokens = namedTokens{
		Start: cmp.Or(files.tokens.Start, older.Start), End: cmp.Or(files.tokens.End, older.End),
		Padding: cmp.Or(files.tokens.Padding, older.Padding), Unknown: cmp.Or(files.tokens.Unknown, older.Unknown),
	}
	files.chatTemplate = withoutBuiltInPrompt(cmp.Or(string(files.contents[chatTemplateFile]), string(config.ChatTemplate)))
	files.endIDs = slices.Concat(generation.EndIDs, model.EndIDs)
	return files, nil
}

// Save writes the tokenizer's files, the chat template in use, and a generation_config.json that
// lists StopIDs, for transformers and vLLM to load.
func (e *Encoder) Save(dir string) error {
	// Older readers look for the template in the config and newer ones in its own file.
	changes := NewRow().With("chat_template", e.savedTemplate()).With("eos_token", e.files.tokens.End)
	config, err := withSettings(e.files.contents[tokenizerConfigFile], changes.With("tokenizer_class", faithfulClass))
	if err != nil {
		return err
	}
	// With _from_model_config set, transformers may rebuild these settings from config.json.
	generation, err := withSettings(e.files.contents[generationConfigFile],
		NewRow().With("eos_token_id", e.stopIDs), "_from_model_config")
	if err != nil {
		return err
	}
	contents := map[string][]byte{
		tokenizerFile:        e.files.contents[tokenizerFile],
		tokenizerConfigFile:  config,
		chatTemplateFile:     []byte(e.savedTemplate()),
		generationConfigFile: generation,
	}
	if content, present := e.files.contents[specialTokensFile]; present {
		contents[specialTokensFile] = content
	}
	return writeFiles(dir, contents)
}

// withSettings edits a JSON object, which may be absent, and keeps the settings that it does not know.
func withSettings(object []byte, changes Row, dropped ...string) ([]byte, error) {
	var original map[string]json.RawMessage
	if object != nil {
		if err := json.Unmarshal(object, &original); err != nil {
			return nil, err
		}
	}
	settings := map[string]json.RawMessage{}
	maps.Copy(settings, original)
	for change := range changes.columns.all() {
		settings[string(change.name)] = change.value
	}
	for _, name := range dropped {
		delete(settings, name)
	}
	return marshalIndented(settings)
}

func marshalIndented(value any) ([]byte, error) {
	compact, err := marshal(value)
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, append(compact, '\n'), "", "  ")
	return indented.Bytes(), err
}

func writeFiles(dir string, contents map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, content := range contents {
		// A rename leaves no half-written file, and does not write through a link into the hub's cache.
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path+".partial", content, 0o644); err != nil {
			return err
		}
		if err := os.Rename(path+".partial", path); err != nil {
			return err
		}
	}
	return nil
}

// scratchTemplate spends one token on each role and one on the end.
const scratchTemplate = `{% for message in messages %}{{ '<|' + message['role'] + '|>' + message['content'] }}` +
	`{% if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}{% endfor %}` +
	`{% if add_generation_prompt %}<|assistant|>{% endif %}`

// TrainTokenizer learns a byte-level BPE for a model trained from scratch and writes it to dir,
// with a minimal chat template. It has at most vocabSize ids: fewer when texts run out of repeats.
func TrainTokenizer(dir string, texts []string, vocabSize int) error {
	const end = "<|end|>"
	learned, err := tokenizer.Train(texts, vocabSize, []string{end, "<|system|>", "<|user|>", "<|assistant|>"})
	if err != nil {
		return input.Errorf("%w", err)
	}
	config, err := marshalIndented(struct {
		Class        string `json:"tokenizer_class"`
		End          string `json:"eos_token"`
		Padding      string `json:"pad_token"`
		CleanSpaces  bool   `json:"clean_up_tokenization_spaces"`
		ChatTemplate string `json:"chat_template"`
	}{Class: faithfulClass, End: end, Padding: end, ChatTemplate: scratchTemplate})
	if err != nil {
		return err
	}
	return writeFiles(dir, map[string][]byte{
		tokenizerFile: learned, tokenizerConfigFile: config, chatTemplateFile: []byte(scratchTemplate),
	})
}
