package data

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"fullstep/data/internal/table"
	"fullstep/internal/progress"
)

// vocabulary lists the names by which a table's header is found.
func (m Mapping) vocabulary() table.Vocabulary {
	return table.Vocabulary{
		Known: func(cell string) bool { return slices.Contains(knownColumns, m.meaning(cell)) },
		StandsAlone: func(cell string) bool {
			name := m.meaning(cell)
			return name == "text" || slices.Contains(promptColumns, name)
		},
	}
}

// readTable makes rows of a CSV or TSV file's cells.
func readTable(text *bufio.Reader, name string, to *sink) error {
	reader, err := table.NewReader(text, to.mapping.vocabulary())
	if err != nil {
		return tableError(name, err)
	}
	if reader.HasTitle {
		progress.Printf("%s:%d is taken for the header, and what is above it for a title", name, reader.HeaderLine)
	}
	for !to.full() {
		cells, line, err := reader.Read()
		if err != nil {
			return tableError(name, err)
		}
		row, err := withCells(Row{file: name, line: line}, reader.Names, cells, reader.Separator, to.mapping)
		if err != nil {
			return err
		}
		if err := to.take(row); err != nil {
			return err
		}
	}
	return nil
}

// tableError adds the file's name to a fault in the table. It is nil for the end of the file.
func tableError(name string, err error) error {
	if fault, ok := errors.AsType[*table.Error](err); ok {
		return Row{file: name, line: fault.Line}.Errorf("%w", fault.Err)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

var decimalComma = regexp.MustCompile(`^\s*-?[\d.]*\d,\d+\s*$`)

func withCells(row Row, names, cells []string, separator rune, mapping Mapping) (Row, error) {
	for i, name := range names {
		cell := cells[i]
		switch {
		case separator == ';' && mapping.meaning(name) == "answer" && decimalComma.MatchString(cell):
			return row, row.Errorf("the answer %q may have a decimal comma, which the grader would not read as one; write it with a point, and no separator of thousands", cell)
		case name != "":
			row = row.withNew(name, cellValue(mapping.meaning(name), cell))
		case strings.TrimSpace(cell) != "": // a column without a name, such as the index that pandas writes
			row = row.withNew(fmt.Sprint("column_", i+1), cell)
		}
	}
	return row, nil
}

// noValue is what pandas and spreadsheets write where there is none. As an answer it would make every solution wrong.
var noValue = []string{"NaN", "nan", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}

// cellValue leaves a cell as text, unless its column holds something else and the cell is that in JSON.
func cellValue(name, cell string) any {
	trimmed := strings.TrimSpace(cell)
	word := strings.ToLower(trimmed)
	isOptions := (name == "options" || name == "choices") && strings.HasPrefix(trimmed, "[")
	switch {
	case trimmed == "" || name == "answer" && slices.Contains(noValue, trimmed):
		return nil
	case slices.Contains(booleanColumns, name) && slices.Contains([]string{"true", "false", "1", "0"}, word):
		return word == "true" || word == "1"
	case (slices.Contains(structuredColumns, name) || isOptions || name != "answer" && strings.HasPrefix(trimmed, `[{"`)) && json.Valid([]byte(trimmed)):
		return json.RawMessage(trimmed)
	}
	return cell
}
