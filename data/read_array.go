package data

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"fullstep/internal/charset"
)

// readArray reads one JSON array of objects, a row at a time.
func readArray(text io.Reader, start Row, to *sink) error {
	r := &arrayReader{text: text, lastRead: start}
	r.decoder = jsontext.NewDecoder(r, allowLoneSurrogates, allowRepeatedKeys)
	if _, err := r.decoder.ReadToken(); err != nil { // the opening bracket
		return err
	}
	for r.decoder.PeekKind() != ']' {
		object, err := r.decoder.ReadValue()
		if err != nil {
			return r.explain(err)
		}
		place := r.placeOf(r.decoder.UnreadBuffer())
		place.line -= countLines(object)
		if err := takeRow(place, object, to); err != nil {
			return err
		}
		if to.full() {
			return nil
		}
	}
	if _, err := r.decoder.ReadToken(); err != nil { // the closing bracket
		return r.explain(err)
	}
	return r.expectEnd()
}

// An arrayReader feeds a decoder and adds what that lacks: line numbers, and a limit on a row's length.
type arrayReader struct {
	text      io.Reader
	decoder   *jsontext.Decoder
	bytesRead int64
	lastRead  Row // the place that text has been read to, which is the end of the decoder's buffer
}

// Read is called by the decoder when the row at hand needs more bytes.
func (r *arrayReader) Read(buffer []byte) (int, error) {
	room := longestRow - (r.bytesRead - r.decoder.InputOffset())
	if room <= 0 {
		return 0, errRowTooLong
	}
	count, err := r.text.Read(buffer[:min(int64(len(buffer)), room)])
	r.bytesRead += int64(count)
	r.lastRead.line += countLines(buffer[:count])
	return count, err
}

// placeOf returns the place where a suffix of the decoder's buffer starts.
func (r *arrayReader) placeOf(suffix []byte) Row {
	place := r.lastRead
	place.line -= countLines(suffix)
	return place
}

// explain gives the place, the cause and the remedy for a row that the decoder could not read.
func (r *arrayReader) explain(err error) error {
	unread := r.decoder.UnreadBuffer()
	row := bytes.TrimLeft(unread, jsonSpace)
	row, afterComma := bytes.CutPrefix(row, []byte(","))
	row = bytes.TrimLeft(row, jsonSpace)

	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errRowTooLong):
		return tooLong(r.placeOf(row))
	case !isSyntax:
		return cmp.Or(errors.Unwrap(err), err) // the file's own error, without the decoder's prefix
	case errors.Is(err, io.ErrUnexpectedEOF):
		return r.placeOf(row).Errorf("the file ends inside its JSON array; was it cut short?")
	case afterComma && bytes.HasPrefix(row, []byte("]")):
		return notAnObject(r.placeOf(row), nil)
	}
	offset := int(syntax.ByteOffset - r.decoder.InputOffset())
	fault := unread[min(max(offset, 0), len(unread)):]
	if bytes.HasPrefix(fault, []byte{0}) {
		return r.placeOf(fault).Errorf("%w", charset.ErrZeroBytes)
	}
	return brokenJSON(r.placeOf(fault), syntax.Err)
}

// expectEnd refuses anything but white space after the array.
func (r *arrayReader) expectEnd() error {
	r.decoder.PeekKind() // reads on to the next byte that is not white space
	if rest := bytes.TrimLeft(r.decoder.UnreadBuffer(), jsonSpace); len(rest) > 0 {
		return r.placeOf(rest).Errorf("more follows the JSON array; write one array, or one JSON object a line")
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return r.explain(err)
	}
	return nil
}
