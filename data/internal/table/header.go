package table

import (
	"bufio"
	"bytes"
	"strings"
)

// HeadSize is how many bytes are searched for the header. A bufio.Reader given to this package
// must hold as many.
const HeadSize = 1 << 16

// searchedRecords is how many records are searched for the header.
const searchedRecords = 20

// A Vocabulary tells the names of columns from other text, so that the header can be found below a title.
type Vocabulary struct {
	Known       func(cell string) bool // whether the cell names a column that the caller reads
	StandsAlone func(cell string) bool // whether a table may have that column and no other
}

// A header is a record that may hold the names of the columns. The zero value is none.
type header struct {
	separator rune
	above     int // records before it
	known     int // cells that are known names
	filled    int // cells that are not blank
}

// beats prefers more known names, then an earlier record, then more cells.
func (h header) beats(other header) bool {
	switch {
	case h.known != other.known:
		return h.known > other.known
	case h.filled == 0:
		return false
	case other.filled == 0:
		return true
	case h.above != other.above:
		return h.above < other.above
	}
	return h.filled > other.filled
}

// Starts reports whether text starts with a table and not with JSON. It consumes nothing.
func Starts(text *bufio.Reader, names Vocabulary) bool {
	first, _ := text.Peek(1)
	if len(first) == 0 || strings.ContainsRune("{[ \r\n", rune(first[0])) {
		return false
	}
	head, _ := text.Peek(HeadSize) // a shorter file gives what it has
	return findHeader(head, names).filled > 0
}

// findHeader tries every separator and takes the best header. Without any, the first record is the
// header and the separator is a comma.
func findHeader(head []byte, names Vocabulary) header {
	best := header{separator: ','}
	for _, separator := range ",;\t|" {
		if found := headerWith(separator, head, names); found.beats(best) {
			best = found
		}
	}
	return best
}

// headerWith takes the first record with a known name, or else the first with several cells.
func headerWith(separator rune, head []byte, names Vocabulary) header {
	records := newCSVReader(bytes.NewReader(head), separator)
	records.LazyQuotes = true
	var firstWithSeveral header
	for above := range searchedRecords {
		cells, err := records.Read()
		if err != nil {
			break
		}
		candidate := header{separator: separator, above: above}
		for _, cell := range cells {
			if names.Known(cell) {
				candidate.known++
			}
			if !isBlank(cell) {
				candidate.filled++
			}
		}
		if candidate.filled == 1 && !names.StandsAlone(strings.Join(cells, "")) {
			continue // a title, even if it is a known name such as "Title"
		}
		if candidate.known > 0 {
			return candidate
		}
		if candidate.filled > 1 && firstWithSeveral.filled == 0 {
			firstWithSeveral = candidate
		}
	}
	return firstWithSeveral
}
