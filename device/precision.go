package device

import (
	"fmt"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/internal/input"
)

// resolve checks a precision, and finds the one that Auto stands for.
func (d *Device) resolve(precision Precision) (Precision, error) {
	switch precision {
	case Auto:
		return d.fastestPrecision(), nil
	case Int16:
		if d.IsGPU() {
			return "", input.Errorf("--dtype int16 is for CPUs; on a GPU use auto, bf16 or f32")
		}
		return precision, nil
	case BF16, F32, F64:
		return precision, nil
	}
	return "", input.Errorf("unknown --dtype %q; use auto, bf16, int16 or f32", precision)
}

// ChosenPrecision is the one that the device was opened with, or that Auto stood for.
func (d *Device) ChosenPrecision() Precision { return d.precision }

// Precision is that of the arrays that programs compute on. It is never Auto, and under Int16 it is F32.
func (d *Device) Precision() Precision {
	if d.precision == Int16 {
		return F32
	}
	return d.precision
}

// MatmulPrecision is the one in use. Only kernels multiply in Int16, so without them that is F32.
func (d *Device) MatmulPrecision() Precision {
	if len(d.kernels) == 0 {
		return d.Precision()
	}
	return d.precision
}

// CacheType is the type of the KV cache that decoding reads: f16 if matmuls are in Int16, and otherwise Operand.
func (d *Device) CacheType() dtypes.DType {
	if d.MatmulPrecision() == Int16 {
		return dtypes.Float16
	}
	return d.Operand()
}

// SavedType is the type of the largest activations that are kept for the backward pass: bf16 if matmuls are in Int16, and otherwise Operand.
// The residual stream of some models would overflow f16.
func (d *Device) SavedType() dtypes.DType {
	if d.MatmulPrecision() == Int16 {
		return dtypes.BFloat16
	}
	return d.Operand()
}

// Of is the device that x's program is being built for.
func Of(x *graph.Node) *Device { return x.Graph().Backend().(*textBackend).device }

// Narrow casts x to the matmul operand type, bf16 or f32. See [Device.Operand].
func Narrow(x *graph.Node) *graph.Node { return graph.ConvertDType(x, Of(x).Operand()) }

// Widen casts x to f32, or to f64 under that precision. See [Device.Float].
func Widen(x *graph.Node) *graph.Node { return graph.ConvertDType(x, Of(x).Float()) }

// Product is a matmul in mixed precision, given as an einsum equation such as "ti,oi->to". It casts the
// operands to the operand type, and its result is in f32. The result's axes must be in XLA's order:
// batch axes, then lhs's, then rhs's.
//
// XLA's fast bf16 kernels take exactly this form. GoMLX's own Einsum drops the result's type, and the
// accumulator type that its Dot adds by default asks XLA for an f32 matmul.
//
// GoMLX differentiates a matmul into a broadcast and a sum, some fifty times slower than the two
// matmuls that it should be. Hot paths therefore write their backward passes out.
func Product(equation string, lhs, rhs *graph.Node) *graph.Node {
	return product(equation, lhs, rhs, Of(lhs).Float())
}

// NarrowProduct is Product with its result rounded to the operand type. A GPU then never writes it in f32.
func NarrowProduct(equation string, lhs, rhs *graph.Node) *graph.Node {
	return product(equation, lhs, rhs, Of(lhs).Operand())
}

func product(equation string, lhs, rhs *graph.Node, dtype dtypes.DType) *graph.Node {
	operands, result, _ := strings.Cut(equation, "->")
	left, right, _ := strings.Cut(operands, ",")
	var leftContracted, rightContracted, leftBatch, rightBatch []int
	var batch, free string
	for i, axis := range left {
		switch j := strings.IndexRune(right, axis); {
		case j < 0:
			free += string(axis)
		case strings.ContainsRune(result, axis):
			leftBatch = append(leftBatch, i)
			rightBatch = append(rightBatch, j)
			batch += string(axis)
		default:
			leftContracted = append(leftContracted, i)
			rightContracted = append(rightContracted, j)
		}
	}
	for _, axis := range right {
		if !strings.ContainsRune(left, axis) {
			free += string(axis)
		}
	}
	if batch+free != result {
		panic(fmt.Errorf("the product %q must give %q", equation, batch+free))
	}
	return graph.Dot(Narrow(lhs), Narrow(rhs)).WithAccumulatorDType(dtypes.InvalidDType).
		WithOutputDType(dtype).General(leftContracted, leftBatch, rightContracted, rightBatch)
}
