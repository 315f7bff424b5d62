package kernels

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// The operations here take arrays in f32 or in the matmul operand type, and compute in f32.
// A result that a matmul reads next comes back in the operand type.

// Narrow casts x to the matmul operand type, as [device.Narrow] does, with a kernel if there is one.
func Narrow(x *Node) *Node { return NarrowScaled(x, 1) }

// NarrowScaled is scale·x, in the matmul operand type.
func NarrowScaled(x *Node, scale float64) *Node {
	if scale == 1 && x.DType() == device.Of(x).Operand() {
		return x
	}
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.Convert, operandLike(x), []float64{scale}, x)
	}
	return device.Narrow(MulScalar(device.Widen(x), scale))
}

// NarrowToSave casts an activation that is kept only for the backward pass to [device.Device.SavedType].
func NarrowToSave(x *Node) *Node {
	saved := device.Of(x).SavedType()
	if saved == device.Of(x).Operand() {
		return Narrow(x)
	}
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.Convert, shapes.Make(saved, x.Shape().Dimensions...), []float64{1}, x)
	}
	return ConvertDType(x, saved)
}

// TakeRows gathers rows of a matrix, in f32.
func TakeRows(matrix, indexes *Node) *Node { return TakeScaledRows(matrix, indexes, 1) }

// TakeScaledRows is TakeRows times scale.
func TakeScaledRows(matrix, indexes *Node, scale float64) *Node {
	if onCPU(matrix, rowwiseName) {
		return cpuRowwise(cpu.TakeRows, floats(indexes.Shape().Size(), matrix.Shape().Dim(1)), []float64{scale}, matrix, indexes)
	}
	return scaled(device.Widen(Gather(matrix, InsertAxes(indexes, -1))), scale)
}

// Take gathers entries of one of x's axes, in x's own type.
func Take(x *Node, axis int, indexes *Node) *Node {
	if !onCPU(x, rowwiseName) {
		return Transpose(Gather(Transpose(x, 0, axis), InsertAxes(indexes, -1)), 0, axis)
	}
	size := x.Shape().Dimensions
	matrices := Reshape(x, append(slices.Clone(size[:axis+1]), -1)...)
	rows := matrices.Shape().Clone()
	rows.Dimensions[axis] = indexes.Shape().Size()
	taken := cpuRowwise(cpu.TakeRows, rows, []float64{1}, matrices, indexes)
	return Reshape(taken, slices.Concat(rows.Dimensions[:axis+1], size[axis+1:])...)
}

func scaled(x *Node, scale float64) *Node {
	if scale == 1 {
		return x
	}
	return MulScalar(x, scale)
}

// AddRows is TakeRows' backward pass: it adds rows to a matrix.
func AddRows(matrix, indexes, rows *Node) *Node {
	if onCPU(matrix, rowwiseName) {
		return cpuInPlace(cpu.AddRows, rows, indexes, matrix)
	}
	return ScatterSum(matrix, InsertAxes(indexes, -1), rows, false, false)
}

// SetRows replaces rows of x [..., w], which are numbered through all its leading axes. No index may repeat.
func SetRows(x, indexes, rows *Node) *Node {
	if rows.DType() != x.DType() {
		rows = asCached(rows, x)
	}
	if onCPU(x, rowwiseName) {
		return cpuInPlace(cpu.SetRows, rows, indexes, x)
	}
	matrix := Reshape(x, -1, x.Shape().Dim(-1))
	return ReshapeWithShape(ScatterUpdate(matrix, InsertAxes(indexes, -1), rows, false, true), x.Shape())
}

// SetColumn writes fresh [r, h, d] into one column of a cache [r, h, k, d]. Without the kernel,
// XLA's CPU compiler converts a whole bf16 cache to float32 and back to do so.
func SetColumn(cache, column, fresh *Node) *Node {
	if onCPU(cache, rowwiseName) {
		return cpuInPlace(cpu.SetColumn, fresh, column, cache)
	}
	zero := ZerosLike(column)
	return DynamicUpdateSlice(cache, InsertAxes(asCached(fresh, cache), 2), []*Node{zero, zero, column, zero})
}

// SetColumns copies tokens of fresh [t, h, d] into a cache [slots, h, k, d]. Tokens [slots, k] has each column's, or −1 to leave it alone.
func SetColumns(cache, tokens, fresh *Node) *Node {
	if onCPU(cache, rowwiseName) {
		return cpuInPlace(cpu.SetColumns, fresh, tokens, cache)
	}
	written := InsertAxes(GreaterOrEqual(tokens, ZerosLike(tokens)), 1, -1)
	taken := Transpose(Gather(asCached(fresh, cache), InsertAxes(MaxScalar(tokens, 0), -1)), 1, 2)
	return Where(BroadcastToDims(written, cache.Shape().Dimensions...), taken, cache)
}

// asCached casts x to a cache's type. In f16 it saturates.
func asCached(x, cache *Node) *Node {
	const largestF16 = 65504
	if cache.DType() == dtypes.Float16 {
		x = ClipScalar(x, -largestF16, largestF16)
	}
	return ConvertDType(x, cache.DType())
}

// Normalized is x over its root mean square along the last axis, in f32.
func Normalized(x *Node, epsilon float64) *Node {
	x = device.Widen(x)
	return Mul(x, inverseRMS(x, epsilon))
}

func inverseRMS(x *Node, epsilon float64) *Node {
	return Reciprocal(Sqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), epsilon)))
}

// Norm is Normalized times Offset + gain. Most models have an Offset of 0, and Gemma's is 1.
type Norm struct{ Epsilon, Offset float64 }

// Gain adds the offset to a gain as it is stored.
func (n Norm) Gain(stored *Node) *Node {
	if n.Offset == 0 {
		return stored
	}
	return AddScalar(stored, n.Offset)
}

// Apply gives the result in the operand type.
func (n Norm) Apply(x, gain *Node) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.RMSNorm, operandLike(x), []float64{n.Epsilon, n.Offset}, x, gain)
	}
	return device.Narrow(Mul(Normalized(x, n.Epsilon), ExpandLeftToRank(n.Gain(gain), x.Rank())))
}

// AddTo gives base plus the result, in f32.
func (n Norm) AddTo(base, x, gain *Node) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.RMSNorm, base.Shape(), []float64{n.Epsilon, n.Offset}, x, gain, base)
	}
	return Add(base, Mul(Normalized(x, n.Epsilon), ExpandLeftToRank(n.Gain(gain), x.Rank())))
}

// Backward gives x's gradient in f32, plus base unless that is nil.
// With n = x / rms(x) and dn = dy·gain, it is (dn − n·mean(dn·n)) / rms(x).
func (n Norm) Backward(base, x, gain, dy *Node) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.RMSNormBackward, floats(x.Shape().Dimensions...), []float64{n.Epsilon, n.Offset}, x, gain, dy, base)
	}
	normed := Normalized(x, n.Epsilon)
	dNormed := Mul(device.Widen(dy), ExpandLeftToRank(n.Gain(gain), x.Rank()))
	return addTo(base, Mul(inverseRMS(device.Widen(x), n.Epsilon), Sub(dNormed, Mul(normed, ReduceAndKeep(Mul(dNormed, normed), ReduceMean, -1)))))
}

// RMSNorm is [Norm.Apply] with no offset.
func RMSNorm(x, gain *Node, epsilon float64) *Node { return Norm{Epsilon: epsilon}.Apply(x, gain) }

// RMSNormBackward is [Norm.Backward] with no offset.
func RMSNormBackward(base, x, gain *Node, epsilon float64, dy *Node) *Node {
	return Norm{Epsilon: epsilon}.Backward(base, x, gain, dy)
}

// Rotation is RoPE's tables: the cosines and sines of tokens' angles, each [t, n]. A head has at least 2n dimensions.
type Rotation struct{ Cos, Sin *Node }

// Apply rotates each pair (x[i], x[i + n]) of x [t, heads, d] by its angle. Dimensions from 2n on stay as they are.
func (r Rotation) Apply(x *Node) *Node { return r.rotate(x, 1, 1) }

// Undo rotates x back. That is also Apply's transpose, and so its backward pass.
func (r Rotation) Undo(x *Node) *Node { return r.rotate(x, -1, 1) }

// ApplyScaled is Apply times scale.
func (r Rotation) ApplyScaled(x *Node, scale float64) *Node { return r.rotate(x, 1, scale) }

// UndoScaled is ApplyScaled's backward pass.
func (r Rotation) UndoScaled(x *Node, scale float64) *Node { return r.rotate(x, -1, scale) }

func (r Rotation) rotate(x *Node, direction, scale float64) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.Rotate, operandLike(x), []float64{direction, scale}, x, r.Cos, r.Sin)
	}
	cos := InsertAxes(r.Cos, 1)
	sin := InsertAxes(MulScalar(r.Sin, direction), 1)
	x = scaled(device.Widen(x), scale)
	pairs := r.Cos.Shape().Dim(1)
	first := SliceAxis(x, 2, AxisRange(0, pairs))
	second := SliceAxis(x, 2, AxisRange(pairs, 2*pairs))
	parts := []*Node{Sub(Mul(first, cos), Mul(second, sin)), Add(Mul(second, cos), Mul(first, sin))}
	if x.Shape().Dim(2) > 2*pairs {
		parts = append(parts, SliceAxis(x, 2, AxisRangeToEnd(2*pairs)))
	}
	return device.Narrow(Concatenate(parts, 2))
}

func addTo(base, x *Node) *Node {
	if base == nil {
		return x
	}
	return Add(base, x)
}
