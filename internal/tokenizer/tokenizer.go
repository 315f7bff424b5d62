// Package tokenizer turns text into ids as a Hugging Face tokenizer.json says.
//
// The work has two layers. Tokenizer finds the added tokens, such as <|im_end|>, and lets the
// caller say which of them are meant as ordinary text. An engine encodes the stretches between
// them. The default engine is written in Go and knows the two families of BPE: byte-level
// (SmolLM, Llama 3, Qwen, Phi-4) and Metaspace with byte fallback (Llama 2, Mistral, Gemma). The build tag
// "hftokenizers" swaps in Hugging Face's Rust library, which knows every kind.
package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Token is an id and the byte offset in the encoded text at which it ends.
type Token struct {
	ID  int32
	End int
}

// Options say how a text stands to its surroundings.
type Options struct {
	// Continues marks text that follows other text, so no leading space is invented for it.
	Continues bool
	// Literal reports whether a special token spelled at a byte offset is ordinary text. Nil means never.
	Literal func(offset int) bool
}

// engine encodes and decodes text that holds no added tokens.
type engine interface {
	// encode appends text's tokens, with ends counted from the start of text.
	// spaced asks for the leading space that some tokenizers put before a text.
	encode(tokens []Token, text string, spaced bool) []Token
	// decode keeps a leading space.
	decode(ids []int32) string
}

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	engine         engine
	vocabulary     vocabulary
	addedByInitial [256][]addedToken // longest first
	addedByID      map[int32]addedToken
	spacesOnce     bool // only the first stretch of a text gets a leading space
	marksSpaces    bool
	startIDs       []int32
	size           int
}

// New reads the content of a tokenizer.json. Known tokens named in special become special
// even where the file does not say so, as tokenizer_config.json can make them.
func New(content []byte, special ...string) (*Tokenizer, error) {
	return newWithEngine(content, special, newEngine)
}

func newWithEngine(content []byte, special []string, build func(*file, []byte) (engine, error)) (*Tokenizer, error) {
	var description file
	if err := json.Unmarshal(content, &description); err != nil {
		return nil, fmt.Errorf("not a whole tokenizer file (%w); download it again", err)
	}
	if len(description.Model.Vocabulary) == 0 {
		return nil, fmt.Errorf("the file has no vocabulary; download it again")
	}
	built, err := build(&description, content)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{
		engine:     built,
		vocabulary: description.Model.Vocabulary,
		addedByID:  map[int32]addedToken{},
		startIDs:   description.startIDs(),
	}
	for _, part := range description.PreTokenizer.flatten() {
		t.spacesOnce = t.spacesOnce || part.PrependScheme == "first"
	}
	for _, part := range description.Decoder.flatten() {
		t.marksSpaces = t.marksSpaces || part.Type == "Metaspace" || part.Pattern.String == string(spaceMark)
	}
	t.indexAdded(description.AddedTokens, special)
	for _, id := range t.vocabulary {
		t.size = max(t.size, int(id)+1)
	}
	return t, nil
}

func (t *Tokenizer) indexAdded(added []addedToken, special []string) {
	for _, token := range added {
		t.vocabulary[token.Content] = token.ID
		t.addedByID[token.ID] = token
	}
	for _, content := range special {
		if id, known := t.vocabulary[content]; known {
			token := t.addedByID[id]
			token.ID = id
			token.Content = content
			token.Special = true
			t.addedByID[id] = token
		}
	}
	for _, token := range t.addedByID {
		if token.Content != "" {
			t.addedByInitial[token.Content[0]] = append(t.addedByInitial[token.Content[0]], token)
		}
	}
	for _, tokens := range t.addedByInitial {
		slices.SortFunc(tokens, func(a, b addedToken) int {
			return cmp.Or(len(b.Content)-len(a.Content), int(a.ID-b.ID))
		})
	}
}

// Size is one more than the highest id.
func (t *Tokenizer) Size() int { return t.size }

// ID looks a token up by its spelling in the file.
func (t *Tokenizer) ID(token string) (int32, bool) {
	id, known := t.vocabulary[token]
	return id, known
}

// IsAdded reports whether id is an added token and not a piece of ordinary text.
func (t *Tokenizer) IsAdded(id int32) bool {
	_, added := t.addedByID[id]
	return added
}

// StartIDs are the ids that the file puts before a text. Encode leaves them to the caller.
func (t *Tokenizer) StartIDs() []int32 { return slices.Clone(t.startIDs) }

// StartsSpecial reports whether text begins with the spelling of a special token.
func (t *Tokenizer) StartsSpecial(text string) bool {
	return text != "" && slices.ContainsFunc(t.addedByInitial[text[0]], func(token addedToken) bool {
		return token.Special && strings.HasPrefix(text, token.Content)
	})
}

// Encode returns the tokens of text. Their ends never decrease.
func (t *Tokenizer) Encode(text string, options Options) []Token {
	tokens := make([]Token, 0, len(text)/3+1)
	done := 0
	encodeUpTo := func(end int) {
		spaced := !t.spacesOnce
		if done == 0 {
			spaced = !options.Continues
		}
		tokens = t.encodeOrdinary(tokens, text, done, end, spaced)
	}
	for offset := 0; offset < len(text); {
		token, found := t.addedAt(text, offset, options.Literal)
		if !found {
			offset++
			continue
		}
		start, end := offset, offset+len(token.Content)
		if token.StripLeft {
			start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.StripRight {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		encodeUpTo(start)
		tokens = append(tokens, Token{token.ID, end})
		done, offset = end, end
	}
	encodeUpTo(len(text))
	return tokens
}

func (t *Tokenizer) addedAt(text string, offset int, literal func(int) bool) (addedToken, bool) {
	for _, token := range t.addedByInitial[text[offset]] {
		if !strings.HasPrefix(text[offset:], token.Content) || token.Special && literal != nil && literal(offset) {
			continue
		}
		before, _ := utf8.DecodeLastRuneInString(text[:offset])
		after, _ := utf8.DecodeRuneInString(text[offset+len(token.Content):])
		if !token.SingleWord || !inWord(before) && !inWord(after) {
			return token, true
		}
	}
	return addedToken{}, false
}

func inWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// encodeOrdinary appends the tokens of text[start:end], in which nothing is an added token.
func (t *Tokenizer) encodeOrdinary(tokens []Token, text string, start, end int, spaced bool) []Token {
	if start == end {
		return tokens
	}
	first := len(tokens)
	tokens = t.engine.encode(tokens, text[start:end], spaced)
	for i := first; i < len(tokens); i++ {
		tokens[i].End += start
		added := t.addedByID[tokens[i].ID]
		if !added.Special || !strings.HasSuffix(text[start:tokens[i].End], added.Content) {
			continue
		}
		// Some vocabularies can spell a special token from ordinary text. A cut inside it stops that.
		if _, width := utf8.DecodeLastRuneInString(added.Content); width < len(added.Content) {
			cut := tokens[i].End - width
			tokens = t.encodeOrdinary(tokens[:first], text, start, cut, spaced)
			return t.encodeOrdinary(tokens, text, cut, end, false)
		}
	}
	return tokens
}

// spellAdded is for Gemma, whose added tokens include runs of space marks.
func (t *Tokenizer) spellAdded(token addedToken) string {
	if t.marksSpaces && !token.Special && strings.Trim(token.Content, string(spaceMark)) == "" {
		return strings.ReplaceAll(token.Content, string(spaceMark), " ")
	}
	return token.Content
}

// Decode returns the text of ids that continue other text, so a leading space is kept.
// Added tokens are spelled out, unknown ids are skipped, and broken characters become U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	done := 0
	for i, id := range ids {
		if token, added := t.addedByID[id]; added {
			text.WriteString(t.engine.decode(ids[done:i]))
			text.WriteString(t.spellAdded(token))
			done = i + 1
		}
	}
	text.WriteString(t.engine.decode(ids[done:]))
	return strings.ToValidUTF8(text.String(), "\uFFFD")
}
