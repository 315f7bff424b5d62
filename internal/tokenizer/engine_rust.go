//go:build hftokenizers

package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/daulet/tokenizers"
)

// Engine names the tokenizer in this build.
const Engine = "Hugging Face's Rust library"

// rustEngine is Hugging Face's library. It cannot be told for one call to leave out the
// leading space, so it is loaded twice. Both copies last as long as the process.
type rustEngine struct {
	spaced, unspaced *tokenizers.Tokenizer
	zeroByte         []int32
}

// object is a JSON object whose other fields must survive an edit.
type object map[string]json.RawMessage

func newEngine(description *file, content []byte) (engine, error) {
	var whole object
	if err := json.Unmarshal(content, &whole); err != nil {
		return nil, err
	}
	// Tokenizer sees to the added tokens and start ids, and a post-processor would trim the offsets.
	whole["added_tokens"] = json.RawMessage("[]")
	whole["post_processor"], whole["truncation"], whole["padding"] = nil, nil, nil
	e := &rustEngine{}
	var err error
	if e.spaced, err = loadRust(whole); err != nil {
		return nil, err
	}
	for _, name := range []string{"normalizer", "pre_tokenizer", "decoder"} {
		if whole[name], err = withoutLeadingSpace(whole[name]); err != nil {
			return nil, err
		}
	}
	if e.unspaced, err = loadRust(whole); err != nil {
		return nil, err
	}
	for _, spelling := range []string{fallbackToken(0), spellBytes("\x00")} {
		if id, known := description.Model.Vocabulary[spelling]; known {
			e.zeroByte = []int32{id}
			break
		}
	}
	return e, nil
}

func loadRust(whole object) (*tokenizers.Tokenizer, error) {
	content, err := json.Marshal(whole)
	if err != nil {
		return nil, err
	}
	loaded, err := tokenizers.FromBytes(content)
	if err != nil {
		return nil, fmt.Errorf("%w; download the file again", err)
	}
	return loaded, nil
}

// withoutLeadingSpace edits a component so that it neither adds a leading space nor strips one.
func withoutLeadingSpace(content json.RawMessage) (json.RawMessage, error) {
	var part object
	if content == nil || string(content) == "null" {
		return nil, nil
	}
	if err := json.Unmarshal(content, &part); err != nil {
		return nil, err
	}
	switch string(part["type"]) {
	case `"Prepend"`:
		return json.RawMessage(`{"type": "Sequence", "normalizers": []}`), nil
	case `"Metaspace"`:
		part["prepend_scheme"] = json.RawMessage(`"never"`)
		delete(part, "add_prefix_space")
	case `"ByteLevel"`:
		part["add_prefix_space"] = json.RawMessage("false")
	case `"Strip"`:
		part["start"] = json.RawMessage("0")
	}
	for _, name := range []string{"normalizers", "pretokenizers", "decoders"} {
		if part[name] == nil {
			continue
		}
		var children []json.RawMessage
		err := json.Unmarshal(part[name], &children)
		if err != nil {
			return nil, err
		}
		for i, child := range children {
			if children[i], err = withoutLeadingSpace(child); err != nil {
				return nil, err
			}
		}
		if part[name], err = json.Marshal(children); err != nil {
			return nil, err
		}
	}
	return json.Marshal(part)
}

func (e *rustEngine) encode(tokens []Token, text string, spaced bool) []Token {
	library := e.unspaced
	if spaced {
		library = e.spaced
	}
	// The binding passes C strings, which end at a zero byte.
	start := 0
	for piece := range strings.SplitSeq(text, "\x00") {
		encoding := library.EncodeWithOptions(piece, false, tokenizers.WithReturnOffsets())
		end := start
		for i, id := range encoding.IDs {
			end = max(end, start+min(int(encoding.Offsets[i][1]), len(piece)))
			tokens = append(tokens, Token{int32(id), end})
		}
		library = e.unspaced
		start += len(piece) + 1
		if start <= len(text) && e.zeroByte != nil {
			tokens = append(tokens, Token{e.zeroByte[0], start})
		}
	}
	return tokens
}

func (e *rustEngine) decode(ids []int32) string {
	var text strings.Builder
	var run []uint32
	for _, id := range ids {
		if e.zeroByte != nil && id == e.zeroByte[0] {
			text.WriteString(e.unspaced.Decode(run, false) + "\x00")
			run = run[:0]
		} else {
			run = append(run, uint32(id))
		}
	}
	return text.String() + e.unspaced.Decode(run, false)
}
