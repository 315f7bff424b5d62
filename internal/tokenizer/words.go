package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// The common split patterns. Each has a scanner below, many times faster than the regular
// expression that defines it.
const (
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwenPattern   = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// A splitter appends the words of text, which rejoin to it. No token crosses a word's edge.
type splitter func(words []string, text string) []string

func splitWords(splitters []splitter, text string) []string {
	words := []string{text}
	for _, split := range splitters {
		finer := make([]string, 0, len(text)/4+1)
		for _, word := range words {
			finer = split(finer, word)
		}
		words = finer
	}
	return words
}

// scanner makes a splitter from a function that measures a text's first word.
func scanner(firstWord func(text string) int) splitter {
	return func(words []string, text string) []string {
		for text != "" {
			length := firstWord(text)
			words = append(words, text[:length])
			text = text[length:]
		}
		return words
	}
}

func patternSplitter(expression string) (splitter, error) {
	switch expression {
	case gpt2Pattern:
		return scanner(gpt2Word), nil
	case llama3Pattern:
		return scanner(func(text string) int { return llama3Word(text, 3) }), nil
	case qwenPattern:
		return scanner(func(text string) int { return llama3Word(text, 1) }), nil
	}
	return regexpSplitter(expression)
}

// regexpSplitter makes a word of every match and of every gap between matches.
func regexpSplitter(expression string) (splitter, error) {
	compiled, err := regexp2.Compile(expression, regexp2.None)
	if err != nil {
		return nil, unsupported(fmt.Sprintf("the split pattern %q", expression))
	}
	return func(words []string, text string) []string {
		var offsets []int // regexp2 counts in characters
		for offset := range text {
			offsets = append(offsets, offset)
		}
		offsets = append(offsets, len(text))
		done := 0
		cut := func(end int) {
			if end > done {
				words = append(words, text[done:end])
				done = end
			}
		}
		// The only error is a time limit, and none is set.
		for match, _ := compiled.FindStringMatch(text); match != nil; match, _ = compiled.FindNextMatch(match) {
			cut(offsets[match.Index])
			cut(offsets[match.Index+match.Length])
		}
		cut(len(text))
		return words
	}, nil
}

func digitSplitter(singly bool) splitter {
	return scanner(func(text string) int {
		first, width := utf8.DecodeRuneInString(text)
		isNumber := unicode.IsNumber(first)
		if isNumber && singly {
			return width
		}
		return skipWhile(text, 0, func(r rune) bool { return unicode.IsNumber(r) == isNumber })
	})
}

// markSplitter starts a word at each space mark, or with keepRuns at each run of them.
func markSplitter(mark rune, keepRuns bool) splitter {
	return scanner(func(text string) int {
		_, start := utf8.DecodeRuneInString(text)
		if keepRuns {
			start = skipWhile(text, 0, func(r rune) bool { return r == mark })
		}
		return skipWhile(text, start, func(r rune) bool { return r != mark })
	})
}

func gpt2Word(text string) int {
	if length := contraction(text, false); length > 0 {
		return length
	}
	start := len(text) - len(strings.TrimPrefix(text, " "))
	for _, class := range [...]func(rune) bool{unicode.IsLetter, unicode.IsNumber, isSymbol} {
		if end := skipWhile(text, start, class); end > start {
			return end
		}
	}
	return spaceWord(text)
}

func llama3Word(text string, mostDigits int) int {
	if length := contraction(text, true); length > 0 {
		return length
	}
	first, width := utf8.DecodeRuneInString(text)
	if unicode.IsNumber(first) {
		digits := 0
		return skipWhile(text, 0, func(r rune) bool {
			digits++
			return digits <= mostDigits && unicode.IsNumber(r)
		})
	}
	if end := skipWhile(text, width, unicode.IsLetter); unicode.IsLetter(first) || end > width && !isLineBreak(first) {
		return end
	}
	start := len(text) - len(strings.TrimPrefix(text, " "))
	if end := skipWhile(text, start, isSymbol); end > start {
		return skipWhile(text, end, isLineBreak)
	}
	if lastBreak := strings.LastIndexAny(text[:skipWhile(text, 0, unicode.IsSpace)], "\r\n"); lastBreak >= 0 {
		return lastBreak + 1
	}
	return spaceWord(text)
}

// spaceWord is \s+(?!\S)|\s+: a run of white space leaves its last character to the word after it.
func spaceWord(text string) int {
	end := skipWhile(text, 0, unicode.IsSpace)
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > last {
		return end - last
	}
	return end
}

func contraction(text string, anyCase bool) int {
	if text[0] != '\'' {
		return 0
	}
	// ſ is the long s, which folds to s and is two bytes wide.
	if anyCase && strings.HasPrefix(text, "'ſ") {
		return len("'ſ")
	}
	for _, ending := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		if head := text[:min(len(text), len(ending))]; head == ending || anyCase && strings.EqualFold(head, ending) {
			return len(ending)
		}
	}
	return 0
}

func skipWhile(text string, start int, accept func(rune) bool) int {
	for offset, r := range text[start:] {
		if !accept(r) {
			return start + offset
		}
	}
	return len(text)
}

func isSymbol(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsSpace(r) && !unicode.IsNumber(r)
}

func isLineBreak(r rune) bool { return r == '\r' || r == '\n' }
