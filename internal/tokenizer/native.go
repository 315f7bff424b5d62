package tokenizer

import (
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// spaceMark stands for a space in Metaspace vocabularies.
const spaceMark = '▁'

// nativeEngine is the Go engine: normalize, cut into words, and encode each word.
type nativeEngine struct {
	normalizers []normalizer
	splitters   []splitter
	byteLevel   bool
	marksSpaces bool
	words       *bpe
	texts       map[int32]string
}

func unsupported(what string) error {
	return fmt.Errorf("the Go tokenizer does not know %s; run scripts/build-hf-tokenizers.sh and build with -tags hftokenizers", what)
}

func newNativeEngine(description *file, _ []byte) (engine, error) {
	m := &description.Model
	// Early files name no type, and BPE is the only kind with merges.
	if m.Type != "BPE" && (m.Type != "" || m.Merges == nil) {
		return nil, unsupported(fmt.Sprintf("models other than BPE (this one is %q)", m.Type))
	}
	if m.SubwordPrefix != "" || m.WordSuffix != "" {
		return nil, unsupported("BPE with word prefixes or suffixes")
	}
	e := &nativeEngine{}
	for _, part := range description.Normalizer.flatten() {
		if err := e.addNormalizer(part); err != nil {
			return nil, err
		}
	}
	for _, part := range description.PreTokenizer.flatten() {
		if err := e.addPreTokenizer(part); err != nil {
			return nil, err
		}
	}
	if e.byteLevel == e.marksSpaces {
		return nil, unsupported("BPE that is not either byte-level or Metaspace")
	}
	if len(e.splitters) == 0 && e.marksSpaces && !m.IgnoreMerges && marksOnlyLead(m.Vocabulary) {
		// The file makes the whole text one word. These cuts change no id and let the cache work.
		e.splitters = append(e.splitters, markSplitter(spaceMark, true))
	}
	e.listTexts(m)
	var err error
	e.words, err = newBPE(m, e.byteLevel)
	return e, err
}

func (e *nativeEngine) addNormalizer(part *component) error {
	forms := map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}
	form, isForm := forms[part.Type]
	switch {
	case isForm:
		e.normalizers = append(e.normalizers, unicodeForm(form))
	case part.Type == "Prepend":
		e.normalizers = append(e.normalizers, prepend(part.Prepend, false))
	case part.Type == "Replace" && part.Pattern.String == " " && part.Content == string(spaceMark):
		e.normalizers = append(e.normalizers, replace(" ", part.Content))
		e.marksSpaces = true
	default:
		return unsupported(fmt.Sprintf("this %q normalizer", part.Type))
	}
	return nil
}

// addPreTokenizer treats the parts that rewrite text as normalizers, which holds while they come first.
func (e *nativeEngine) addPreTokenizer(part *component) error {
	first := len(e.splitters) == 0
	switch {
	case e.byteLevel:
		return unsupported(fmt.Sprintf("a %q pre-tokenizer after ByteLevel", part.Type))
	case part.Type == "Digits":
		e.splitters = append(e.splitters, digitSplitter(flagOr(part.IndividualDigits, false)))
	case part.Type == "Split" && part.Pattern.String == " " && e.marksSpaces && !flagOr(part.Invert, false): // Gemma's, which finds no space left
	case part.Type == "Split" && part.Pattern.Regex != "" && (part.Behavior == "Isolated" || keepsEveryMatch(part)):
		split, err := patternSplitter(part.Pattern.Regex)
		if err != nil {
			return err
		}
		e.splitters = append(e.splitters, split)
	case part.Type == "ByteLevel" && (first || !flagOr(part.AddPrefixSpace, true)):
		e.byteLevel = true
		if flagOr(part.AddPrefixSpace, true) {
			e.normalizers = append(e.normalizers, prepend(" ", true))
		}
		if flagOr(part.UseRegex, true) {
			e.splitters = append(e.splitters, scanner(gpt2Word))
		}
	case part.Type == "Metaspace" && first && part.Replacement == string(spaceMark):
		e.marksSpaces = true
		e.normalizers = append(e.normalizers, replace(" ", part.Replacement))
		if part.PrependScheme != "never" && flagOr(part.AddPrefixSpace, true) {
			e.normalizers = append(e.normalizers, prepend(part.Replacement, true))
		}
		if flagOr(part.Split, true) {
			e.splitters = append(e.splitters, markSplitter(spaceMark, false))
		}
	default:
		return unsupported(fmt.Sprintf("this %q pre-tokenizer", part.Type))
	}
	return nil
}

// keepsEveryMatch is true for a split that drops the text between matches, if its pattern leaves none.
// Those of GPT-4's kind have a choice for letters, for numbers, for white space and for all else.
func keepsEveryMatch(split *component) bool {
	pattern := split.Pattern.Regex
	hasEveryChoice := strings.Contains(pattern, `[^\r\n\p{L}\p{N}]?`) && strings.Contains(pattern, `|\p{N}`) &&
		strings.Contains(pattern, `| ?[^\s\p{L}\p{N}]+`) && strings.HasSuffix(pattern, `|\s+`)
	return split.Behavior == "Removed" && flagOr(split.Invert, false) && hasEveryChoice
}

// marksOnlyLead reports whether the space mark is a token, and follows nothing but itself in any other.
func marksOnlyLead(tokens vocabulary) bool {
	for token := range tokens {
		if strings.ContainsRune(strings.TrimLeft(token, string(spaceMark)), spaceMark) {
			return false
		}
	}
	_, known := tokens[string(spaceMark)]
	return known
}

func (e *nativeEngine) listTexts(m *model) {
	e.texts = make(map[int32]string, len(m.Vocabulary))
	for token, id := range m.Vocabulary {
		if e.byteLevel {
			e.texts[id] = unspellBytes(token)
		} else {
			e.texts[id] = strings.ReplaceAll(token, string(spaceMark), " ")
		}
	}
	for value := range 256 {
		if id, known := m.Vocabulary[fallbackToken(byte(value))]; known && m.ByteFallback {
			e.texts[id] = string([]byte{byte(value)})
		}
	}
}

func (e *nativeEngine) encode(tokens []Token, text string, spaced bool) []Token {
	normal := traced{text: text}
	for _, normalize := range e.normalizers {
		normal = normalize(normal, spaced)
	}
	start := 0
	for _, word := range splitWords(e.splitters, normal.text) {
		for _, token := range e.words.encode(word) {
			tokens = append(tokens, Token{token.ID, normal.sourceOffset(start + token.End)})
		}
		start += len(word)
	}
	return tokens
}

func (e *nativeEngine) decode(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(e.texts[id])
	}
	return text.String()
}
