package gguf

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/x448/float16"
)

// Type is how a tensor's values are stored, by GGML's number for it.
type Type uint32

// Q8 is GGML's Q8_0: blocks of 32 signed bytes, each after its scale in f16.
const (
	F32 Type = 0
	F16 Type = 1
	Q8  Type = 8
)

const blockSize = 32

// For is the type of a tensor in a file of type t. Vectors stay in f32, and rows that are not whole blocks in f16.
func (t Type) For(shape []int) Type {
	switch {
	case len(shape) == 1:
		return F32
	case t == Q8 && shape[len(shape)-1]%blockSize != 0:
		return F16
	}
	return t
}

// FileType is the value of "general.file_type" for a file whose matrices have this type.
func (t Type) FileType() int { return map[Type]int{F32: 0, F16: 1, Q8: 7}[t] }

func (t Type) bytesFor(count int) int {
	switch t {
	case F16:
		return 2 * count
	case Q8:
		return count / blockSize * (2 + blockSize)
	}
	return 4 * count
}

func (t Type) encode(values []float32) []byte {
	encoded := make([]byte, 0, t.bytesFor(len(values)))
	for block := range slices.Chunk(values, blockSize) {
		switch t {
		case F32:
			encoded, _ = binary.Append(encoded, binary.LittleEndian, block) // it fails only for a type of no fixed size
		case F16:
			for _, value := range block {
				encoded = binary.LittleEndian.AppendUint16(encoded, float16.Fromfloat32(value).Bits())
			}
		case Q8:
			scale, levels := quantize(block)
			encoded = binary.LittleEndian.AppendUint16(encoded, scale.Bits())
			for _, level := range levels {
				encoded = append(encoded, byte(level))
			}
		}
	}
	return encoded
}

// Round replaces each value with the one that a reader of the file gets.
func (t Type) Round(values []float32) {
	for block := range slices.Chunk(values, blockSize) {
		switch t {
		case F32:
		case F16:
			for i, value := range block {
				block[i] = float16.Fromfloat32(value).Float32()
			}
		case Q8:
			scale, levels := quantize(block)
			for i, level := range levels {
				block[i] = scale.Float32() * float32(level)
			}
		}
	}
}

func quantize(block []float32) (scale float16.Float16, levels [blockSize]int8) {
	step := max(slices.Max(block), -slices.Min(block)) / math.MaxInt8
	if step == 0 {
		return 0, levels
	}
	for i, value := range block {
		levels[i] = int8(math.Round(float64(value * (1 / step))))
	}
	return float16.Fromfloat32(step), levels
}
