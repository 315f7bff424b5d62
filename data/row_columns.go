package data

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"iter"
)

// packedColumns is each column's name and then its value, both after their lengths. A row then costs little
// more than its text, which matters in a file of millions.
type packedColumns []byte

// column points into a packedColumns.
type column struct {
	name  []byte
	value json.RawMessage // compact JSON, or unencodable and the reason
}

// unencodable starts the value of a column that JSON cannot hold. No JSON starts with it.
const unencodable = "\x00"

func newColumn(name string, value any) column {
	encoded, err := marshal(value)
	if err != nil {
		encoded = []byte(unencodable + err.Error())
	}
	return column{[]byte(name), encoded}
}

func (c column) is(name string) bool { return string(c.name) == name }

// err is why the value could not be encoded, or nil.
func (c column) err() error {
	if c.value[0] != unencodable[0] {
		return nil
	}
	return errors.New(string(c.value[1:]))
}

// add appends, so it is only for columns that no row has yet.
func (p packedColumns) add(c column) packedColumns {
	p = binary.AppendUvarint(p, uint64(len(c.name)))
	p = append(p, c.name...)
	p = binary.AppendUvarint(p, uint64(len(c.value)))
	return append(p, c.value...)
}

func (p packedColumns) all() iter.Seq[column] {
	return func(yield func(column) bool) {
		for rest := p; len(rest) > 0; {
			var c column
			c.name, rest = rest.cut()
			c.value, rest = rest.cut()
			if !yield(c) {
				return
			}
		}
	}
}

// cut takes the first name or value.
func (p packedColumns) cut() (first []byte, rest packedColumns) {
	length, start := binary.Uvarint(p)
	end := start + int(length)
	return p[start:end:end], p[end:]
}

func (p packedColumns) find(name string) (column, bool) {
	for c := range p.all() {
		if c.is(name) {
			return c, true
		}
	}
	return column{}, false
}

// replace returns a copy with a column in the place of the named one, or else last.
func (p packedColumns) replace(name string, with column) packedColumns {
	const lengths = 2 * binary.MaxVarintLen32
	changed := make(packedColumns, 0, len(p)+len(with.name)+len(with.value)+lengths)
	found := false
	for c := range p.all() {
		if c.is(name) {
			c = with
			found = true
		}
		changed = changed.add(c)
	}
	if found {
		return changed
	}
	return changed.add(with)
}
