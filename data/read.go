package data

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"fullstep/internal/charset"
)

// longestRow is far above any real row, and keeps a file without line breaks from filling the memory.
const longestRow = 64 << 20

// readJSON reads JSON Lines, or one array of objects.
func readJSON(text *bufio.Reader, name string, to *sink) error {
	reader := rowReader{sink: to, text: text, name: name, line: 1}
	switch first, err := reader.peek(); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	case first == '[':
		return reader.readArray()
	}
	return reader.readLines()
}

type rowReader struct {
	*sink
	text *bufio.Reader
	name string
	line int
}

func (r *rowReader) tooLong() error {
	return r.here().Errorf("the row is longer than %d MiB; check that the file is JSON Lines, or one JSON array of rows", longestRow>>20)
}

func (r *rowReader) readLine() (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = r.text.ReadSlice('\n')
		if line = append(line, part...); len(line) > longestRow {
			return nil, r.tooLong()
		}
	}
	return line, err
}

func (r *rowReader) here() Row { return Row{file: r.name, line: r.line} }

// peek skips white space and returns the next byte without taking it.
func (r *rowReader) peek() (byte, error) {
	for {
		next, err := r.text.ReadByte()
		switch {
		case err != nil:
			return 0, err
		case next == '\n':
			r.line++
		case next != ' ' && next != '\t' && next != '\r':
			return next, r.text.UnreadByte()
		}
	}
}

func (r *rowReader) readLines() error {
	for ; !r.full(); r.line++ {
		line, readErr := r.readLine()
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
			if err := r.add(line); err != nil {
				return err
			}
		}
		if readErr != nil {
			break
		}
	}
	return nil
}

func (r *rowReader) readArray() error {
	for closed, first := false, true; !closed; first = false {
		// The byte at hand is the opening bracket or a comma.
		if _, err := r.text.Discard(1); err != nil {
			return err
		}
		element, err := r.takeElement()
		if errors.Is(err, io.EOF) {
			return r.here().Errorf("the file ends inside its JSON array; was it cut short?")
		}
		if err != nil {
			return err
		}
		next, err := r.peek()
		if err != nil {
			return err
		}
		closed = next != ','
		if len(element) == 0 && closed && first {
			return nil
		}
		if err := r.add(element); err != nil || r.full() {
			return err
		}
		r.line += bytes.Count(element, []byte("\n"))
	}
	if _, err := r.text.Discard(1); err != nil {
		return err
	}
	if _, err := r.peek(); !errors.Is(err, io.EOF) {
		return r.here().Errorf("more follows the JSON array; write one array, or one JSON object a line")
	}
	return nil
}

// takeElement reads up to the comma or bracket that ends an element of the array.
// It only follows the nesting; add judges the syntax.
func (r *rowReader) takeElement() ([]byte, error) {
	if _, err := r.peek(); err != nil {
		return nil, err
	}
	var element []byte
	depth, quoted, escaped := 0, false, false
	for {
		next, err := r.text.ReadByte()
		switch {
		case err != nil:
			return nil, err
		case len(element) > longestRow:
			return nil, r.tooLong()
		case quoted && next == '\n':
			// No string holds a raw line break, so a quote is missing.
			return nil, r.add(append(element, next))
		case quoted:
			quoted, escaped = escaped || next != '"', !escaped && next == '\\'
		case next == '"':
			quoted = true
		case depth == 0 && (next == ',' || next == ']'):
			return element, r.text.UnreadByte()
		case next == '{' || next == '[':
			depth++
		case next == '}' || next == ']':
			depth--
		}
		element = append(element, next)
	}
}

// add parses one object that starts on the current line.
func (r *rowReader) add(object []byte) error {
	row := r.here()
	if err := charset.Check(object); err != nil {
		return row.Errorf("%w", err)
	}
	if !bytes.HasPrefix(object, []byte("{")) {
		return row.Errorf("%q is not a JSON object; write one {…} a line, or one JSON array of them", excerpt(string(object)))
	}
	compact := bytes.NewBuffer(make([]byte, 0, len(object)))
	if err := json.Compact(compact, object); err != nil {
		// Unlike Compact, Unmarshal says where.
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(object, new(json.RawMessage))); ok {
			row.line += bytes.Count(object[:max(syntax.Offset-1, 0)], []byte("\n"))
		}
		return row.Errorf("broken JSON (%w); mend or remove the row, and in JSON Lines keep each on one line", err)
	}
	var repeated *string
	if row.columns, repeated = splitColumns(compact.Bytes()); repeated != nil {
		return row.Errorf("the key %q appears twice; keep one", *repeated)
	}
	return r.take(row)
}

// splitColumns cuts a valid, compact object into its columns, or finds a key repeated at any depth.
func splitColumns(object []byte) (columns []column, repeated *string) {
	type key struct {
		object int // the offset of its brace
		name   string
	}
	seen := map[key]bool{}
	var open []int
	valueStart := 0
	for i := 0; i < len(object); i++ {
		if len(open) == 1 && len(columns) > 0 && (object[i] == ',' || object[i] == '}') {
			columns[len(columns)-1].value = object[valueStart:i:i]
		}
		switch object[i] {
		case '{', '[':
			open = append(open, i)
		case '}', ']':
			open = open[:len(open)-1]
		case '"':
			start := i
			for i++; object[i] != '"'; i++ {
				if object[i] == '\\' {
					i++
				}
			}
			if object[i+1] != ':' {
				continue
			}
			found := key{object: open[len(open)-1]}
			_ = json.Unmarshal(object[start:i+1], &found.name) // a valid string cannot fail
			if seen[found] {
				return nil, &found.name
			}
			seen[found] = true
			if len(open) == 1 {
				columns, valueStart = append(columns, column{name: found.name}), i+2
			}
		}
	}
	return columns, nil
}
