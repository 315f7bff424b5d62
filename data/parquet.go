package data

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// readParquet numbers rows from 1, in the place of lines. A Parquet file is read from its end, so one
// that comes through a pipe or gzip is first copied to the disk.
func readParquet(source, buffered io.Reader, name string, to *sink) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library's answer to some damaged files
			err = fmt.Errorf("%v", cause)
		}
	}()
	content, onDisk := source.(*os.File)
	var size int64
	if onDisk {
		size, err = content.Seek(0, io.SeekEnd)
	} else {
		content, size, err = spool(buffered, name)
		defer func() { _ = content.Close() }() // only read from
	}
	if err != nil {
		return err
	}
	file, err := parquet.OpenFile(io.NewSectionReader(content, 0, size), size)
	if err != nil {
		return err
	}
	types := typesOf(file)
	reader := parquet.NewReader(file)
	defer func() { _ = reader.Close() }() // only read from
	for number := 1; !to.full(); number++ {
		values := map[string]any{}
		err := reader.Read(&values)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		row := Row{file: name, line: number}
		for _, field := range file.Schema().Fields() {
			value := values[field.Name()]
			if hasInvalidText(value) && (!hasNonText(field) || slices.Contains(knownColumns, to.mapping.meaning(field.Name()))) {
				return row.Errorf("the text in %q is not valid UTF-8; write the file again with that column as UTF-8", field.Name())
			}
			row = row.withNew(field.Name(), withoutNaN(types.convert(field, value)))
		}
		if err := to.take(row); err != nil {
			return err
		}
	}
	return nil
}

// hasNonText reports whether a column holds anything that is not declared to be text, such as an image's bytes.
func hasNonText(node parquet.Node) bool {
	if !node.Leaf() {
		return slices.ContainsFunc(node.Fields(), func(field parquet.Field) bool { return hasNonText(field) })
	}
	return node.Type().String() != parquet.String().Type().String()
}

// hasInvalidText finds the strings that encoding/json would alter by replacing bytes with U+FFFD.
func hasInvalidText(value any) bool {
	switch v := value.(type) {
	case string:
		return !utf8.ValidString(v)
	case []any:
		return slices.ContainsFunc(v, hasInvalidText)
	case map[string]any:
		for _, member := range v {
			if hasInvalidText(member) {
				return true
			}
		}
	}
	return false
}

// withoutNaN makes a null of pandas' missing number, which JSON has no word for.
func withoutNaN(value any) any {
	switch v := value.(type) {
	case float32:
		if withoutNaN(float64(v)) == nil {
			return nil
		}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	case []any:
		for i := range v {
			v[i] = withoutNaN(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = withoutNaN(v[key])
		}
	}
	return value
}
