package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// The operations here take arrays in f32 or in the matmul operand type, and compute in f32.
// A result that a matmul reads next comes back in the operand type.

// Narrow casts x to the matmul operand type, as [device.Narrow] does, with a kernel if there is one.
func Narrow(x *Node) *Node {
	if x.DType() == device.Of(x).Operand() {
		return x
	}
	return NarrowScaled(x, 1)
}

// NarrowScaled is scale·x, in the matmul operand type.
func NarrowScaled(x *Node, scale float64) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.Convert, operandLike(x), scale, x)
	}
	return device.Narrow(MulScalar(device.Widen(x), scale))
}

// TakeRows gathers rows of a matrix, in f32.
func TakeRows(matrix, indexes *Node) *Node {
	if onCPU(matrix, rowwiseName) {
		return cpuRowwise(cpu.TakeRows, floats(indexes.Shape().Size(), matrix.Shape().Dim(1)), 0, matrix, indexes)
	}
	return device.Widen(Gather(matrix, InsertAxes(indexes, -1)))
}

// AddRows is TakeRows' backward pass: it adds rows to a matrix.
func AddRows(matrix, indexes, rows *Node) *Node {
	if onCPU(matrix, rowwiseName) {
		return cpuInPlace(cpu.AddRows, rows, indexes, matrix)
	}
	return ScatterSum(matrix, InsertAxes(indexes, -1), rows, false, false)
}

// SetColumn writes fresh [r, h, d] into one column of a cache [r, h, k, d]. Without the kernel,
// XLA's CPU compiler converts a whole bf16 cache to float32 and back to do so.
func SetColumn(cache, column, fresh *Node) *Node {
	if onCPU(cache, rowwiseName) {
		return cpuInPlace(cpu.SetColumn, fresh, column, cache)
	}
	zero := ZerosLike(column)
	return DynamicUpdateSlice(cache, InsertAxes(fresh, 2), []*Node{zero, zero, column, zero})
}

// Normalized is x over its root mean square along the last axis, in f32.
func Normalized(x *Node, epsilon float64) *Node {
	x = device.Widen(x)
	return Mul(x, inverseRMS(x, epsilon))
}

func inverseRMS(x *Node, epsilon float64) *Node {
	return Reciprocal(Sqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), epsilon)))
}

// RMSNorm is Normalized times gain.
func RMSNorm(x, gain *Node, epsilon float64) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.RMSNorm, operandLike(x), epsilon, x, gain)
	}
	return device.Narrow(Mul(Normalized(x, epsilon), ExpandLeftToRank(gain, x.Rank())))
}

// RMSNormBackward gives x's gradient in f32, plus base unless that is nil.
// With n = x / rms(x) and dn = dy·gain, it is (dn − n·mean(dn·n)) / rms(x).
func RMSNormBackward(base, x, gain *Node, epsilon float64, dy *Node) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.RMSNormBackward, floats(x.Shape().Dimensions...), epsilon, x, gain, dy, base)
	}
	normed := Normalized(x, epsilon)
	dNormed := Mul(device.Widen(dy), ExpandLeftToRank(gain, x.Rank()))
	return addTo(base, Mul(inverseRMS(device.Widen(x), epsilon), Sub(dNormed, Mul(normed, ReduceAndKeep(Mul(dNormed, normed), ReduceMean, -1)))))
}

// Rotation is RoPE's tables: the cosines and sines of tokens' angles, each [t, d/2].
type Rotation struct{ Cos, Sin *Node }

// Apply rotates each pair (x[i], x[i + d/2]) of x [t, heads, d] by its angle.
func (r Rotation) Apply(x *Node) *Node { return r.rotate(x, 1) }

// Undo rotates x back. That is also Apply's transpose, and so its backward pass.
func (r Rotation) Undo(x *Node) *Node { return r.rotate(x, -1) }

func (r Rotation) rotate(x *Node, direction float64) *Node {
	if onCPU(x, rowwiseName) {
		return cpuRowwise(cpu.Rotate, operandLike(x), direction, x, r.Cos, r.Sin)
	}
	cos := InsertAxes(r.Cos, 1)
	sin := InsertAxes(MulScalar(r.Sin, direction), 1)
	halves := Split(device.Widen(x), 2, 2)
	return device.Narrow(Concatenate([]*Node{
		Sub(Mul(halves[0], cos), Mul(halves[1], sin)),
		Add(Mul(halves[1], cos), Mul(halves[0], sin)),
	}, 2))
}

// SwiGLU is gate·σ(gate)·up.
func SwiGLU(gate, up *Node) *Node {
	if onCPU(gate, rowwiseName) {
		return cpuRowwise(cpu.SwiGLU, operandLike(gate), 0, gate, up)
	}
	gate = device.Widen(gate)
	return device.Narrow(Mul(Mul(gate, Sigmoid(gate)), device.Widen(up)))
}

// SwiGLUBackward uses that the derivative of g·σ(g) is σ(g)·(1 + g·(1 − σ(g))). It also gives SwiGLU's
// result again, which is cheaper than keeping it.
func SwiGLUBackward(gate, up, dy *Node) (dGate, dUp, y *Node) {
	if onCPU(gate, rowwiseName) {
		return cpuSwiGLUBackward(gate, up, dy)
	}
	y = SwiGLU(gate, up)
	gate, up, dy = device.Widen(gate), device.Widen(up), device.Widen(dy)
	sigmoid := Sigmoid(gate)
	derivative := Mul(sigmoid, OnePlus(Mul(gate, OneMinus(sigmoid))))
	dGate = device.Narrow(Mul(Mul(dy, up), derivative))
	dUp = device.Narrow(Mul(dy, Mul(gate, sigmoid)))
	return dGate, dUp, y
}

func addTo(base, x *Node) *Node {
	if base == nil {
		return x
	}
	return Add(base, x)
}
