// Package table reads CSV and TSV as people and spreadsheets save them.
//
// It finds the separator (a comma, a semicolon, a tab or a bar) and the header, and skips a title
// above the header and blank rows. Cells stay text: what a column means is for the caller to say.
package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"fullstep/internal/charset"
)

// An Error is a fault in the table. Err gives the cause and the remedy.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// LongestRow is far above any real row, and keeps a quote that never closes from filling the memory.
const LongestRow = 64 << 20

// A Reader gives the rows below a table's header.
type Reader struct {
	Names      []string // trimmed; "" for a column without a name
	Separator  rune
	HeaderLine int
	HasTitle   bool // whether records above the header were skipped

	records *csv.Reader
	limit   *io.LimitedReader // what is left for the record at hand
}

// NewReader reads up to and including the header. It returns io.EOF if every row is blank.
func NewReader(text *bufio.Reader, names Vocabulary) (*Reader, error) {
	head, _ := text.Peek(HeadSize) // a shorter file gives what it has
	if err := checkHead(head); err != nil {
		return nil, err
	}
	found := findHeader(head, names)
	r := &Reader{Separator: found.separator, HasTitle: found.above > 0, limit: &io.LimitedReader{R: text}}
	r.records = newCSVReader(r.limit, found.separator)

	r.records.LazyQuotes = true // a title may have quotes anywhere
	for range found.above {
		if _, err := r.readRecord(); err != nil {
			return nil, err
		}
	}
	r.records.LazyQuotes = r.Separator == '\t' // TSV is seldom quoted, and may have quotes in its text

	cells, line, err := r.readFilled()
	if err != nil {
		return nil, err
	}
	r.HeaderLine = line
	for _, cell := range cells {
		name := strings.TrimSpace(cell)
		if name != "" && slices.Contains(r.Names, name) {
			return nil, errorAt(line, "the header has %q twice; rename one", name)
		}
		r.Names = append(r.Names, name)
	}
	return r, nil
}

// endsInBareReturn matches a first record, whose quoted cells may have line breaks of any kind.
var endsInBareReturn = regexp.MustCompile(`^(?:[^"\r\n]|"[^"]*")*\r+(?:[^\r\n]|$)`)

// checkHead refuses text that cannot be cut into lines and cells.
func checkHead(head []byte) error {
	firstLine, _, _ := bytes.Cut(bytes.TrimLeft(head, "\r\n"), []byte("\n"))
	if bytes.IndexByte(firstLine, 0) >= 0 {
		return &Error{Line: 1, Err: charset.ErrZeroBytes}
	}
	if endsInBareReturn.Match(bytes.TrimLeft(head, "\r\n")) {
		return errorAt(1, `its lines end in a bare carriage return, as in "CSV (Macintosh)"; save it as "CSV UTF-8"`)
	}
	return nil
}

// Read returns the next row, with one cell for each of Names, and the line that it starts on.
// After the last row it returns io.EOF.
func (r *Reader) Read() (cells []string, line int, err error) {
	written, line, err := r.readFilled()
	if err != nil {
		return nil, 0, err
	}
	for i, cell := range written {
		if i >= len(r.Names) && !isBlank(cell) {
			return nil, 0, errorAt(line, "there are %d cells and the header has %d; put a cell that has a %q in quotes", len(written), len(r.Names), r.Separator)
		}
		if r.Separator == '\t' && strings.Contains(cell, "\t") && strings.Contains(cell, "\n") {
			return nil, 0, errorAt(line, `a cell opens with a " and runs on into other rows; put the whole cell in quotes, and double each " within it`)
		}
	}
	cells = make([]string, len(r.Names))
	copy(cells, written)
	return cells, line, nil
}

// readFilled returns the next record that is not blank.
func (r *Reader) readFilled() (cells []string, line int, err error) {
	for isBlank(strings.Join(cells, "")) {
		cells, err = r.readRecord()
		if err != nil {
			return nil, 0, err
		}
	}
	line, _ = r.records.FieldPos(0)
	for _, cell := range cells {
		if !utf8.ValidString(cell) {
			return nil, 0, errorAt(line, `the text is not valid UTF-8; save the file as "CSV UTF-8"`)
		}
	}
	return cells, line, nil
}

func (r *Reader) readRecord() ([]string, error) {
	const remedy = `put a cell that has a " or a %q in quotes, and double each " within it`
	const tooLong = "the row is longer than %d MiB, or a quote in it never closes; " + remedy
	r.limit.N = LongestRow
	cells, err := r.records.Read()
	syntax, isSyntax := errors.AsType[*csv.ParseError](err)
	switch {
	case r.limit.N == 0 && isSyntax:
		return nil, errorAt(syntax.StartLine, tooLong, LongestRow>>20, r.Separator)
	case r.limit.N == 0 && len(cells) > 0:
		line, _ := r.records.FieldPos(0)
		return nil, errorAt(line, tooLong, LongestRow>>20, r.Separator)
	case r.limit.N == 0:
		return nil, fmt.Errorf("it has %d MiB of blank lines", LongestRow>>20)
	case isSyntax:
		return nil, errorAt(syntax.StartLine, "%w; "+remedy, syntax.Err, r.Separator)
	}
	return cells, err
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = separator
	reader.FieldsPerRecord = -1 // any number
	return reader
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }
