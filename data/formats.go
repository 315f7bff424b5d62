package data

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"fullstep/data/internal/table"
	"fullstep/internal/charset"
	"fullstep/internal/disk"
	"fullstep/internal/input"
)

// ReadRows reads JSON Lines, a JSON array of objects, CSV, TSV or Parquet, gzipped or not, or a folder of
// such files. "-" is standard input. It stops after limit rows, and 0 means all. A file without rows is an error.
func ReadRows(path string, limit int) ([]Row, error) { return Mapping(nil).ReadRows(path, limit) }

// ReadRows is the function of that name, with the mapping applied.
func (m Mapping) ReadRows(path string, limit int) (rows []Row, err error) {
	err = m.EachRow(path, limit, func(row Row) error {
		rows = append(rows, row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// EachRow is ReadRows for a file that need not fit in memory. It stops at visit's first error.
func EachRow(path string, visit func(Row) error) error { return Mapping(nil).EachRow(path, 0, visit) }

// EachRow is the function of that name, with the mapping applied and a limit as in ReadRows.
func (m Mapping) EachRow(path string, limit int, visit func(Row) error) error {
	return visitRows(context.Background(), path, &sink{limit: limit, mapping: m, visit: visit})
}

// IsRowFile reports whether a name has the extension of a format that ReadRows reads.
func IsRowFile(name string) bool {
	return slices.Contains([]string{".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet"}, extensionOf(name))
}

func extensionOf(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

// sink counts the rows on their way to a visitor.
type sink struct {
	limit, rows int
	visit       func(Row) error
	visitErr    error // from the mapping or from visit, and so not a failure to read
	mapping     Mapping
}

func (s *sink) full() bool { return s.limit > 0 && s.rows == s.limit }

func (s *sink) take(row Row) error {
	s.rows++
	if s.rows == 1 {
		s.mapping.warnOfUnused(row)
	}
	row, err := s.mapping.apply(row)
	if err == nil {
		err = s.visit(row)
	}
	s.visitErr = err
	return err
}

func visitRows(ctx context.Context, path string, to *sink) error {
	if to.limit < 0 {
		return input.Errorf("the limit is %d; give a number of rows, or 0 for all", to.limit)
	}
	if path == "-" {
		return readStream(ctx, os.Stdin, "stdin", to)
	}
	files, err := rowFiles(path)
	if err != nil {
		return err
	}
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return unreadable(name, err)
		}
		err = readStream(ctx, file, name, to)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		if to.full() {
			break
		}
	}
	return nil
}

// rowFiles lists a folder's data files by name. Any other path stands for itself.
func rowFiles(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return []string{path}, nil
	}
	var files []string
	extensions := map[string]bool{}
	for _, entry := range entries {
		if IsRowFile(entry.Name()) && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, filepath.Join(path, entry.Name()))
			extensions[extensionOf(entry.Name())] = true
		}
	}
	if disk.Exists(filepath.Join(path, "dataset_info.json")) && disk.Exists(filepath.Join(path, "state.json")) || disk.Exists(filepath.Join(path, "dataset_dict.json")) {
		return nil, input.Errorf("%s was written by save_to_disk, whose Arrow files are not read; load it in Python, and save a split with to_parquet", path)
	}
	if splits := splitsAmong(files); len(splits) > 1 {
		return nil, input.Errorf("%s has files of the splits %s, which would be read as one set; name one file, or put one split's files in a folder of their own", path, quoteAll(splits, " and "))
	}
	if len(extensions) != 1 {
		return nil, input.Errorf("%s is a folder, but not of one format's data files; name the file", path)
	}
	return files, nil
}

var splitName = regexp.MustCompile(`(?:^|[^a-z])(train|test|validation|valid|val|dev)[^a-z]`)

// splitsAmong lists the splits that files' names have in them, as the hub's do.
func splitsAmong(files []string) (splits []string) {
	for _, file := range files {
		if match := splitName.FindStringSubmatch(strings.ToLower(filepath.Base(file))); match != nil && !slices.Contains(splits, match[1]) {
			splits = append(splits, match[1])
		}
	}
	return splits
}

func unreadable(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return input.Errorf("%s: %w; check the path", path, cause.Err)
	}
	return input.Errorf("%s cannot be read to its end (%w); was it cut short?", path, err)
}

func readRows(source io.Reader, name string, to *sink) error {
	before := to.rows
	err := readFormat(source, name, to)
	switch {
	case err != nil && !input.IsBad(err) && to.visitErr == nil:
		return unreadable(name, err)
	case err == nil && to.rows == before:
		return input.Errorf("%s: no rows; write one JSON object a line, or a table with a header", name)
	default:
		return err
	}
}

// readFormat tells the format by a file's first bytes, and leaves text to readText.
func readFormat(source io.Reader, name string, to *sink) error {
	stored := bufio.NewReader(source)
	magic, err := stored.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, decompressed := source.(*gzip.Reader)
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")) && !decompressed:
		inner, err := gzip.NewReader(stored)
		if err != nil {
			return err
		}
		return readFormat(inner, name, to)
	case string(magic) == "PAR1":
		return readParquet(source, stored, name, to)
	case string(magic) == "PK\x03\x04":
		return input.Errorf("%s is a workbook or a zip archive; save the sheet as CSV, or unpack it", name)
	}
	return readText(charset.NewReader(stored), name, to)
}

func readText(decoded io.Reader, name string, to *sink) error {
	text := bufio.NewReaderSize(decoded, table.HeadSize)
	if isTable(text, name) {
		return readTable(text, name, to)
	}
	return readJSON(text, name, to)
}

// isTable goes by a file's extension. Without a known one, as on standard input, it goes by the content.
func isTable(text *bufio.Reader, name string) bool {
	if !IsRowFile(name) {
		return table.Starts(text, Mapping(nil).vocabulary())
	}
	extension := extensionOf(name)
	if extension != ".csv" && extension != ".tsv" {
		return false
	}
	head, _ := text.Peek(2)
	return string(head) != `{"` // release 5e8d889 wrote JSON Lines whatever --out was called
}
