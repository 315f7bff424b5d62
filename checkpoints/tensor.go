// Package checkpoints reads and writes the files that weights are kept in. Each is written whole or not at all.
//
// [Write] saves a safetensors file, and [Open] reads one, or a model folder's shards. [AdapterConfig] is
// a LoRA adapter's configuration in peft's format. [StepDir], [Steps] and [Prune] manage a run's
// numbered checkpoints.
//
// Weights pass through as a [Tensor] of raw bytes, one at a time, so that loading or saving a model
// needs memory only for its largest tensor.
package checkpoints

import (
	"encoding/binary"
	"fmt"
	"math"
)

// A DType is a floating-point format, spelled as safetensors spells it.
type DType string

// The formats that weights can have.
const (
	BF16 DType = "BF16"
	F16  DType = "F16"
	F32  DType = "F32"
	F64  DType = "F64"
)

// size is the bytes in one value, or 0 for a format that is not computed with.
func (d DType) size() int {
	switch d {
	case BF16, F16:
		return 2
	case F32:
		return 4
	case F64:
		return 8
	}
	return 0
}

// A Tensor is an array on the host: row-major, little-endian.
type Tensor struct {
	DType DType
	Shape []int
	Data  []byte
}

var little = binary.LittleEndian

// FromFloats rounds values to dtype. It panics if they do not fill the shape; no shape means a scalar.
func FromFloats(dtype DType, values []float64, shape ...int) Tensor {
	if size, ok := byteSize(shape, 1); !ok || size != int64(len(values)) {
		panic(fmt.Sprintf("checkpoints: %d values do not fill shape %v", len(values), shape))
	}
	t := Tensor{dtype, shape, make([]byte, len(values)*dtype.size())}
	for i, value := range values {
		t.set(i, value)
	}
	return t
}

// Floats returns the values, exactly.
func (t Tensor) Floats() []float64 {
	values := make([]float64, t.count())
	for i := range values {
		values[i] = t.at(i)
	}
	return values
}

// FromFloat32s makes an F32 tensor of values that fill the shape.
func FromFloat32s(values []float32, shape ...int) Tensor {
	data, _ := binary.Append(nil, little, values) // it fails only for a type of no fixed size
	return Tensor{F32, shape, data}
}

// Float32s returns the values in half the memory of Floats.
func (t Tensor) Float32s() []float32 {
	values := make([]float32, t.count())
	_, _ = binary.Decode(t.To(F32).Data, little, values) // the sizes agree
	return values
}

// To converts to dtype, rounding to nearest with ties to even. It returns t itself if t has that type.
func (t Tensor) To(dtype DType) Tensor {
	if dtype == t.DType {
		return t
	}
	count := t.count()
	result := Tensor{dtype, t.Shape, make([]byte, count*dtype.size())}
	// Whole models go through the first two cases, where bf16 is just the upper half of f32.
	from, to := t.Data, result.Data
	switch {
	case t.DType == BF16 && dtype == F32:
		for ; len(from) >= 2 && len(to) >= 4; from, to = from[2:], to[4:] {
			little.PutUint32(to, uint32(little.Uint16(from))<<16)
		}
	case t.DType == F32 && dtype == BF16:
		for ; len(from) >= 4 && len(to) >= 2; from, to = from[4:], to[2:] {
			little.PutUint16(to, toBF16(little.Uint32(from)))
		}
	default:
		for i := range count {
			result.set(i, t.at(i))
		}
	}
	return result
}

func (t Tensor) count() int {
	if len(t.Data) == 0 {
		return 0
	}
	return len(t.Data) / t.DType.size()
}

func (t Tensor) at(i int) float64 {
	switch t.DType {
	case BF16:
		return float64(math.Float32frombits(uint32(little.Uint16(t.Data[2*i:])) << 16))
	case F16:
		return fromF16(little.Uint16(t.Data[2*i:]))
	case F32:
		return float64(math.Float32frombits(little.Uint32(t.Data[4*i:])))
	default:
		return math.Float64frombits(little.Uint64(t.Data[8*i:]))
	}
}

func (t Tensor) set(i int, value float64) {
	switch t.DType {
	case BF16:
		little.PutUint16(t.Data[2*i:], roundTo16Bits(value, 7))
	case F16:
		little.PutUint16(t.Data[2*i:], roundTo16Bits(value, 10))
	case F32:
		little.PutUint32(t.Data[4*i:], math.Float32bits(float32(value)))
	case F64:
		little.PutUint64(t.Data[8*i:], math.Float64bits(value))
	default:
		panic(fmt.Sprintf("checkpoints: unknown dtype %q", t.DType))
	}
}

// toBF16 rounds the bits of an f32 to bf16.
func toBF16(bits uint32) uint16 {
	if bits&0x7fffffff > 0x7f800000 {
		return uint16(bits>>16) | 0x40 // rounding could carry a NaN into infinity
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

func fromF16(bits uint16) float64 {
	exponent, fraction := uint64(bits>>10&0x1f), uint64(bits&0x3ff)
	sign := uint64(bits>>15) << 63
	switch exponent {
	case 0:
		return math.Float64frombits(sign | math.Float64bits(float64(fraction)*0x1p-24))
	case 0x1f:
		return math.Float64frombits(sign | 0x7ff<<52 | fraction<<42)
	}
	return math.Float64frombits(sign | (exponent-15+1023)<<52 | fraction<<42)
}

// roundTo16Bits rounds to a 16-bit format with the given number of fraction bits. It goes there in one
// step, because rounding to f32 first would break some ties the wrong way.
func roundTo16Bits(value float64, fractionBits int) uint16 {
	bits := math.Float64bits(value)
	sign := uint16(bits>>63) << 15
	infinity := uint64(0x7fff) >> fractionBits << fractionBits
	if math.IsNaN(value) {
		return sign | uint16(infinity) | 1<<(fractionBits-1)
	}
	exponent := int(bits>>52&0x7ff) - 1023 + (1<<(14-fractionBits) - 1)
	significand := bits&(1<<52-1) | 1<<52
	dropped := 52 - fractionBits
	if exponent < 1 { // subnormal
		dropped += 1 - exponent
		exponent = 1
	}
	if dropped > 53 {
		return sign
	}
	rounded := (significand + 1<<(dropped-1) - 1 + significand>>dropped&1) >> dropped
	// The significand's leading one adds the missing 1 to the exponent, and so does a carry.
	return sign | uint16(min(uint64(exponent-1)<<fractionBits+rounded, infinity))
}

// byteSize is the size of an array, and false if the shape is negative or overflows.
func byteSize(shape []int, valueBytes int) (int64, bool) {
	size := int64(valueBytes)
	for _, length := range shape {
		if length < 0 || length > 0 && size > math.MaxInt64/int64(length) {
			return 0, false
		}
		size *= int64(length)
	}
	return size, true
}
