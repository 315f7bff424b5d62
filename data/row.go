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
	columns []column
	file    string
	line    int
}

type column struct {
	name  string
	value json.RawMessage // compact
	err   error           // why With could not encode the value
}

// NewRow returns a row without columns.
func NewRow() Row { return Row{} }

func (r Row) index(name string) int {
	return slices.IndexFunc(r.columns, func(c column) bool { return c.name == name })
}

// lists reports whether the row has the column, even with the value null.
func (r Row) lists(name string) bool { return r.index(name) >= 0 }

// raw is nil for a column that is absent or null.
func (r Row) raw(name string) json.RawMessage {
	if i := r.index(name); i >= 0 && string(r.columns[i].value) != "null" {
		return r.columns[i].value
	}
	return nil
}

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
	var text bytes.Buffer
	err := WriteRows(&text, []Row{r})
	if err == nil {
		err = json.Unmarshal(text.Bytes(), into)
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
	for _, c := range r.columns {
		found = append(found, c.name)
	}
	return r.Errorf("no %s column (found: %s); add or rename one", quoteAll(names, " or "), quoteAll(found, ", "))
}

// With returns a copy in which the column has the value, in its old position or else last.
// A value that JSON cannot hold, such as NaN, makes WriteRows fail.
func (r Row) With(name string, value any) Row {
	added := column{name: name}
	added.value, added.err = marshal(value)
	r.columns = append(make([]column, 0, len(r.columns)+1), r.columns...)
	if i := r.index(name); i >= 0 {
		r.columns[i] = added
	} else {
		r.columns = append(r.columns, added)
	}
	return r
}

// Without returns a copy that lacks the columns.
func (r Row) Without(columns ...string) Row {
	r.columns = slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return slices.Contains(columns, c.name) })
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
		line = append(line[:0], '{')
		for i, c := range row.columns {
			name, nameErr := marshal(c.name)
			if err := errors.Join(nameErr, c.err); err != nil {
				return errors.Join(fmt.Errorf("%s: cannot write %q: %w", row.Place(), c.name, err), buffered.Flush())
			}
			if i > 0 {
				line = append(line, ',')
			}
			line = append(line, name...)
			line = append(line, ':')
			line = append(line, c.value...)
		}
		line = append(line, "}\n"...)
		if _, err := buffered.Write(line); err != nil {
			return err
		}
	}
	return buffered.Flush()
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
func (r Row) GobEncode() ([]byte, error) {
	var text bytes.Buffer
	err := WriteRows(&text, []Row{r})
	return text.Bytes(), err
}

// GobDecode undoes GobEncode.
func (r *Row) GobDecode(text []byte) error {
	columns, err := splitColumns(bytes.Clone(text))
	r.columns = columns
	return err
}
