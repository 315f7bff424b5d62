package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"fullstep/internal/gguf"
)

// The patterns that split text before a byte-level BPE.
const (
	llama3Split = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwen2Split  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// llamaCppName is that of the pre-tokenizer, since llama.cpp has a fixed list of them. It is "" for another.
func (f *file) llamaCppName() string {
	parts := f.PreTokenizer.flatten()
	normalizes := slices.ContainsFunc(f.Normalizer.flatten(), func(c *component) bool { return c.Type != "NFC" })
	if normalizes || len(parts) != 2 || parts[1].Type != "ByteLevel" || flagOr(parts[1].AddPrefixSpace, true) {
		return ""
	}
	splitsAgain := flagOr(parts[1].UseRegex, true)
	switch first := parts[0]; {
	case first.Type == "Digits" && flagOr(first.IndividualDigits, false) && splitsAgain:
		return "smollm"
	case first.Pattern.Regex == llama3Split && !splitsAgain && f.Model.IgnoreMerges:
		return "llama-bpe"
	case first.Pattern.Regex == qwen2Split && !splitsAgain:
		return "qwen2"
	}
	return ""
}

// The kinds of token in a GGUF file.
const (
	ordinaryToken int32 = 1
	specialToken  int32 = 3
	addedText     int32 = 4
	unusedToken   int32 = 5
)

// AddToGGUF describes a tokenizer.json to llama.cpp, for an embedding of size rows.
func AddToGGUF(header *gguf.Header, content []byte, size int) error {
	var f file
	if err := json.Unmarshal(content, &f); err != nil {
		return err
	}
	name := f.llamaCppName()
	if name == "" {
		return errors.New("its tokenizer is not of SmolLM2's, Llama 3's or Qwen2's kind")
	}
	tokens, kinds := make([]string, size), make([]int32, size)
	set := func(id int32, token string, kind int32) {
		if int(id) < size {
			tokens[id] = token
			kinds[id] = kind
		}
	}
	for id := range int32(size) {
		set(id, fmt.Sprintf("[PAD%d]", id), unusedToken)
	}
	for token, id := range f.Model.Vocabulary {
		set(id, token, ordinaryToken)
	}
	for _, token := range f.AddedTokens {
		set(token.ID, token.Content, addedText)
		if token.Special {
			set(token.ID, token.Content, specialToken)
		}
	}
	var merges []string
	for _, parts := range f.Model.Merges {
		merges = append(merges, parts[0]+" "+parts[1])
	}

	header.Text("tokenizer.ggml.model", "gpt2")
	header.Text("tokenizer.ggml.pre", name)
	header.Texts("tokenizer.ggml.tokens", tokens)
	header.Ints("tokenizer.ggml.token_type", kinds)
	header.Texts("tokenizer.ggml.merges", merges)
	start := f.startIDs()
	header.Bool("tokenizer.ggml.add_bos_token", len(start) > 0)
	if len(start) > 0 {
		header.Int("tokenizer.ggml.bos_token_id", int(start[0]))
	}
	return nil
}
