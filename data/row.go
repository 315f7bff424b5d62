package data

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"fullstep/internal/input"
)

// Row is one JSON object and the place it was read from. No method changes it.
type Row struct {
	columns packedColumns
	file    string
	line    int

	derived derivedColumns
}

// derivedColumns are those that were taken from other columns. They are no part of a file's digest, so that
// work on a file that was read without them still resumes.
type derivedColumns uint8

const (
	derivedAnswer derivedColumns = 1 << iota
	derivedCorrect
)

func (r Row) withoutDerived() Row {
	if r.derived&derivedAnswer != 0 {
		r = r.Without("answer")
	}
	if r.derived&derivedCorrect != 0 {
		r = r.Without("correct")
	}
	return r
}

// NewRow returns a row without columns.
func NewRow() Row { return Row{} }

// lists reports whether the row has the column, even with the value null.
func (r Row) lists(name string) bool {
	_, found := r.columns.find(name)
	return found
}

// raw is nil for a column that is absent or null.
func (r Row) raw(name string) json.RawMessage {
	if c, found := r.columns.find(name); found && string(c.value) != "null" && c.err() == nil {
		return c.value
	}
	return nil
}

// Size is about how many bytes the row has.
func (r Row) Size() int { return len(r.columns) }

// firstOf returns the first of the columns that the row has, or "".
func (r Row) firstOf(names ...string) string {
	if i := slices.IndexFunc(names, r.Has); i >= 0 {
		return names[i]
	}
	return ""
}

// Has reports whether the row has the column with a value other than null.
func (r Row) Has(column string) bool { return r.raw(column) != nil }

// IsNull reports whether the row has the column with the value null.
func (r Row) IsNull(column string) bool { return r.lists(column) && !r.Has(column) }

// Get decodes a column as json.Unmarshal does. An absent or null column is an error.
func (r Row) Get(column string, into any) error {
	return r.GetAs(column, into, strings.TrimPrefix(fmt.Sprintf("%T", into), "*"))
}

// GetAs is Get with the wanted type put in a user's words.
func (r Row) GetAs(column string, into any, wanted string) error {
	value := r.raw(column)
	if value == nil {
		return r.missing(column)
	}
	if json.Unmarshal(value, into) != nil {
		return r.wrongType(column, wanted)
	}
	return nil
}

// Decode fills a struct from all the columns, as json.Unmarshal does.
func (r Row) Decode(into any) error {
	text, err := r.appendLine(nil)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return r.Errorf("%q is a JSON %s; make it a %s", strings.ToLower(mismatch.Field), mismatch.Value, mismatch.Type)
	}
	return err
}

func (r Row) wrongType(column, wanted string) error {
	return r.Errorf("%q is %s; make it %s", column, excerpt(string(r.raw(column))), wanted)
}

// missing reports that the row has none of the columns, any one of which would do.
func (r Row) missing(names ...string) error {
	if i := slices.IndexFunc(names, r.lists); i >= 0 {
		return r.Errorf("%q is null; give it a value or remove the row", names[i])
	}
	var found []string
	for c := range r.columns.all() {
		found = append(found, string(c.name))
	}
	return r.Errorf("no %s column (found: %s); add or rename one", quoteAll(names, " or "), quoteAll(found, ", "))
}

// With returns a copy in which the column has the value, in its old position or else last.
// A value that JSON cannot hold, such as NaN, makes WriteRows fail.
func (r Row) With(name string, value any) Row {
	r.columns = r.columns.replace(name, newColumn(name, value))
	return r
}

// withNew is With for a row that is being built, which it need not copy.
func (r Row) withNew(name string, value any) Row {
	if r.lists(name) {
		return r.With(name, value)
	}
	r.columns = r.columns.add(newColumn(name, value))
	return r
}

// Without returns a copy that lacks the columns.
func (r Row) Without(columns ...string) Row {
	kept := make(packedColumns, 0, len(r.columns))
	for c := range r.columns.all() {
		if !slices.ContainsFunc(columns, c.is) {
			kept = kept.add(c)
		}
	}
	r.columns = kept
	return r
}

// PlaceOnly returns a row from the same place with no columns, for code that may name it but not read it.
func (r Row) PlaceOnly() Row { return Row{file: r.file, line: r.line} }

// Place is "file:line".
func (r Row) Place() string {
	if r.file == "" {
		return "new row"
	}
	return fmt.Sprintf("%s:%d", r.file, r.line)
}

// Errorf returns a bad-input error that starts with the row's place.
func (r Row) Errorf(format string, args ...any) error {
	return input.Errorf("%s: %w", r.Place(), fmt.Errorf(format, args...))
}

// WriteRows writes JSON Lines.
func WriteRows(w io.Writer, rows []Row) error {
	buffered := bufio.NewWriter(w)
	var line []byte
	for _, row := range rows {
		var err error
		if line, err = row.appendLine(line[:0]); err != nil {
			return errors.Join(err, buffered.Flush())
		}
		if _, err := buffered.Write(line); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func (r Row) appendLine(line []byte) ([]byte, error) {
	line = append(line, '{')
	start := len(line)
	for c := range r.columns.all() {
		if err := c.err(); err != nil {
			return nil, fmt.Errorf("%s: cannot write %q: %w", r.Place(), c.name, err)
		}
		if len(line) > start {
			line = append(line, ',')
		}
		line = appendName(line, c.name)
		line = append(line, ':')
		line = append(line, c.value...)
	}
	return append(line, "}\n"...), nil
}

// appendName quotes a name. Nearly all need no escapes, and marshal is slow.
func appendName(line, name []byte) []byte {
	needsEscape := func(b byte) bool { return b < ' ' || b > '~' || b == '"' || b == '\\' }
	if slices.ContainsFunc(name, needsEscape) {
		quoted, _ := marshal(string(name)) // a string cannot fail
		return append(line, quoted...)
	}
	line = append(line, '"')
	line = append(line, name...)
	return append(line, '"')
}

// marshal is json.Marshal that leaves <, > and & readable.
func marshal(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), nil
}

func quoteAll(names []string, separator string) string {
	if len(names) == 0 {
		return "none"
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = fmt.Sprintf("%q", name)
	}
	return strings.Join(quoted, separator)
}

// excerpt shortens a value for an error message.
func excerpt(text string) string {
	const longest = 40
	if characters := []rune(text); len(characters) > longest {
		return string(characters[:longest]) + "…"
	}
	return text
}

// GobEncode lets a row pass between processes, without its place.
func (r Row) GobEncode() ([]byte, error) { return r.appendLine(nil) }

// GobDecode undoes GobEncode.
func (r *Row) GobDecode(text []byte) error {
	columns, err := splitColumns(text)
	r.columns = columns
	return err
}
