// Package gguf writes llama.cpp's file format, version 3: a header of settings, a list of tensors, and then their values.
package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	version   = 3
	alignment = 32 // of each tensor's values
)

// Header is a file's settings. The zero value has none.
type Header struct {
	count   uint64
	encoded bytes.Buffer
}

// The codes for the types of settings.
const (
	uint32Code uint32 = 4
	int32Code  uint32 = 5
	floatCode  uint32 = 6
	boolCode   uint32 = 7
	textCode   uint32 = 8
	listCode   uint32 = 9
)

// Int adds a setting that is a count or an id.
func (h *Header) Int(key string, value int) { h.add(key, uint32Code, uint32(value)) }

// Float adds a setting that is a real number.
func (h *Header) Float(key string, value float64) { h.add(key, floatCode, float32(value)) }

// Bool adds a setting that is true or false.
func (h *Header) Bool(key string, value bool) { h.add(key, boolCode, value) }

// Text adds a setting that is a string.
func (h *Header) Text(key, value string) { h.add(key, textCode, value) }

// Ints adds a list of numbers.
func (h *Header) Ints(key string, values []int32) {
	h.add(key, listCode, int32Code, uint64(len(values)), values)
}

// Texts adds a list of strings.
func (h *Header) Texts(key string, values []string) {
	h.add(key, listCode, textCode, uint64(len(values)))
	for _, value := range values {
		encode(&h.encoded, value)
	}
}

func (h *Header) add(key string, fields ...any) {
	h.count++
	encode(&h.encoded, key)
	encode(&h.encoded, fields...)
}

// encode writes values of fixed size as they are, and a string after its length.
func encode(to *bytes.Buffer, fields ...any) {
	for _, field := range fields {
		if text, isText := field.(string); isText {
			encode(to, uint64(len(text)))
			to.WriteString(text)
			continue
		}
		_ = binary.Write(to, binary.LittleEndian, field) // a buffer cannot fail
	}
}

// Tensor is one to be written. Load is called once, when its turn comes, and gives its values in row-major order.
type Tensor struct {
	Name  string
	Shape []int
	Type  Type
	Load  func() ([]float32, error)
}

func (t Tensor) count() int {
	count := 1
	for _, size := range t.Shape {
		count *= size
	}
	return count
}

func padded(size int) int { return (size + alignment - 1) / alignment * alignment }

// Write holds one tensor in memory at a time.
func Write(w io.Writer, header *Header, tensors []Tensor) error {
	var start bytes.Buffer
	encode(&start, []byte("GGUF"), uint32(version), uint64(len(tensors)), header.count, header.encoded.Bytes())
	offset := 0
	for _, t := range tensors {
		encode(&start, t.Name, uint32(len(t.Shape)))
		for _, size := range slices.Backward(t.Shape) {
			encode(&start, uint64(size))
		}
		encode(&start, uint32(t.Type), uint64(offset))
		offset += padded(t.Type.bytesFor(t.count()))
	}
	if err := writePadded(w, start.Bytes()); err != nil {
		return err
	}
	for _, t := range tensors {
		values, err := t.Load()
		if err != nil {
			return err
		}
		if len(values) != t.count() {
			return fmt.Errorf("%q has %d values, and the shape %v", t.Name, len(values), t.Shape)
		}
		if err := writePadded(w, t.Type.encode(values)); err != nil {
			return err
		}
	}
	return nil
}

func writePadded(w io.Writer, content []byte) error {
	if _, err := w.Write(content); err != nil {
		return err
	}
	_, err := w.Write(make([]byte, padded(len(content))-len(content)))
	return err
}
