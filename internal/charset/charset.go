// Package charset turns a file's bytes into UTF-8 text.
//
// A file is UTF-8, unless a byte order mark says that it is UTF-16. No encoding is guessed, and no
// invalid byte is replaced: such text is refused.
package charset

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// The errors of [Check]. They give the cause and the remedy, and the caller adds the place.
var (
	ErrInvalid   = errors.New("the text is not valid UTF-8, nor UTF-16 with a byte order mark; save the file as UTF-8")
	ErrZeroBytes = errors.New("the text has zero bytes, so it is damaged or is UTF-16 without a byte order mark; save the file as UTF-8")
)

// NewReader decodes a stream and drops its byte order mark. What is invalid comes out as invalid
// UTF-8, so that the caller, which knows the line, can refuse it with [Check].
func NewReader(stored io.Reader) io.Reader {
	return transform.NewReader(stored, withoutReplacement{unicode.BOMOverride(transform.Nop)})
}

// Check refuses what [NewReader] could not decode.
func Check(text []byte) error {
	if bytes.IndexByte(text, 0) >= 0 {
		return ErrZeroBytes
	}
	if !utf8.Valid(text) {
		return ErrInvalid
	}
	return nil
}

// Decode is [NewReader] and [Check] for the whole content of the file at path.
// Its error is bad input, and names the path and the line.
func Decode(path string, stored []byte) ([]byte, error) {
	var text bytes.Buffer
	text.Grow(len(stored) + bytes.MinRead)
	if _, err := text.ReadFrom(NewReader(bytes.NewReader(stored))); err != nil {
		return nil, err
	}
	if err := checkLines(path, text.Bytes()); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}

// CheckTemplate refuses a chat template that is not UTF-8. A template is used as it is stored, because
// transformers does so, and a model may have been trained with its byte order mark in every prompt.
func CheckTemplate(path string, stored []byte) error {
	if bytes.HasPrefix(stored, []byte("\uFEFF")) {
		progress.Warnf("%s starts with a byte order mark, which becomes part of every prompt; unless the model was trained with it, save the file without one", path)
	}
	if !utf8.Valid(stored) {
		return input.Errorf("%s: the text is not valid UTF-8; save the file as UTF-8", path)
	}
	return nil
}

func checkLines(path string, text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if err := Check(line); err != nil {
			return input.Errorf("%s:%d: %w", path, number, err)
		}
	}
	return nil
}

// withoutReplacement keeps damaged UTF-16 invalid. The library's decoder has no strict mode: it
// writes U+FFFD for half a surrogate pair or an odd last byte, and reports nothing.
type withoutReplacement struct{ transform.Transformer }

func (w withoutReplacement) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = w.Transformer.Transform(dst, src, atEOF)
	decoded := dst[:nDst]
	stored := src[:nSrc]
	if bytes.HasSuffix(stored, decoded) { // UTF-8 is only copied
		return nDst, nSrc, err
	}
	storedReplacements := 0
	for unit := range slices.Chunk(stored, 2) {
		if string(unit) == "\xff\xfd" || string(unit) == "\xfd\xff" {
			storedReplacements++
		}
	}
	replacement := []byte("\uFFFD")
	if bytes.Count(decoded, replacement) > storedReplacements {
		decoded[bytes.Index(decoded, replacement)] = 0xff // never valid in UTF-8
	}
	return nDst, nSrc, err
}
