package data

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"fullstep/data/internal/table"
	"fullstep/internal/charset"
)

// longestRow keeps a file without line breaks from filling the memory.
const longestRow = table.LongestRow

const jsonSpace = " \t\r\n"

var errRowTooLong = errors.New("the row is too long")

var (
	// A string keeps its escapes as written, because run folders hold digests of rows.
	keepEscapes = jsontext.PreserveRawStrings(true)
	// Python writes half a surrogate pair as an escape such as \ud83d, which jsontext counts as
	// invalid UTF-8. Invalid bytes are refused by charset.Check.
	allowLoneSurrogates = jsontext.AllowInvalidUTF8(true)
	// For decoders that only find where values end. parseRow refuses a repeated key.
	allowRepeatedKeys = jsontext.AllowDuplicateNames(true)
)

// readJSON reads JSON Lines, or one array of objects.
func readJSON(text *bufio.Reader, name string, to *sink) error {
	place := Row{file: name, line: 1}
	for {
		next, err := text.Peek(1)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case next[0] == '[':
			return readArray(text, place, to)
		case !bytes.ContainsAny(next, jsonSpace):
			return readLines(text, place, to)
		}
		place.line += countLines(next)
		_, _ = text.Discard(1) // it was just seen
	}
}

// readLines reads JSON Lines. Here and below, place is a row without columns: a file and a line.
func readLines(text *bufio.Reader, place Row, to *sink) error {
	for ; !to.full(); place.line++ {
		line, err := readLine(text)
		last := errors.Is(err, io.EOF)
		if errors.Is(err, errRowTooLong) {
			return tooLong(place)
		}
		if err != nil && !last {
			return err
		}
		if object := bytes.TrimSpace(line); len(object) > 0 {
			if err := takeRow(place, object, to); err != nil {
				return err
			}
		}
		if last {
			break
		}
	}
	return nil
}

// readLine is text.ReadBytes('\n') with a limit on the length.
func readLine(text *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		part, err := text.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > longestRow {
			return nil, errRowTooLong
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func takeRow(place Row, object []byte, to *sink) error {
	row, err := parseRow(place, object)
	if err != nil {
		return err
	}
	return to.take(row)
}

// parseRow parses one object that starts at place. The row does not share the object's memory.
func parseRow(place Row, object []byte) (Row, error) {
	if err := charset.Check(object); err != nil {
		return Row{}, place.Errorf("%w", err)
	}
	if !bytes.HasPrefix(object, []byte("{")) {
		return Row{}, notAnObject(place, object)
	}
	compact, err := jsontext.AppendFormat(nil, object, keepEscapes, allowLoneSurrogates)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return Row{}, place.Errorf("the key %q appears twice; keep one", syntax.JSONPointer.LastToken())
		}
		place.line += countLines(object[:min(int(syntax.ByteOffset), len(object))])
		return Row{}, brokenJSON(place, syntax.Err)
	}
	if err != nil {
		return Row{}, err
	}
	columns, err := splitColumns(compact)
	return Row{columns: columns, file: place.file, line: place.line}, err
}

// splitColumns cuts a compact object into its columns.
func splitColumns(object []byte) (packedColumns, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), allowLoneSurrogates, allowRepeatedKeys)
	if _, err := decoder.ReadToken(); err != nil { // the opening brace
		return nil, err
	}
	columns := make(packedColumns, 0, len(object))
	for decoder.PeekKind() != '}' {
		key, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		name := []byte(key.String()) // the next read invalidates key
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		columns = columns.add(column{name, json.RawMessage(value)})
	}
	return columns, nil
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

func tooLong(place Row) error {
	return place.Errorf("the row is longer than %d MiB; check that the file is JSON Lines, or one JSON array of rows", longestRow>>20)
}

func notAnObject(place Row, value []byte) error {
	return place.Errorf("%q is not a JSON object; write one {…} a line, or one JSON array of them", excerpt(string(value)))
}

// pythonsNumber is how the parser reports the start of NaN or Infinity.
var pythonsNumber = regexp.MustCompile(`invalid character '[NI]' (?:at start of value|in number)`)

func brokenJSON(place Row, cause error) error {
	if pythonsNumber.MatchString(cause.Error()) {
		return place.Errorf("broken JSON (%w), probably Python's NaN, Infinity or None; write null in its place", cause)
	}
	return place.Errorf("broken JSON (%w); mend or remove the row, and in JSON Lines keep each on one line", cause)
}
