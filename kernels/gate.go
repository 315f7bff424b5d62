package kernels

import (
	"math"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// Gate is the function f of a gated unit, f(gate)·up.
type Gate int

// The gates, where σ is the logistic function.
const (
	SiLUGate    Gate = iota // g·σ(g)
	GELUGate                // g·σ(a·g + b·g³), which is the approximation by tanh
	SigmoidGate             // σ(g)
)

// polynomial gives a and b of the argument of σ, a·g + b·g³.
func (f Gate) polynomial() (linear, cubic float64) {
	if f == GELUGate {
		linear = 2 * math.Sqrt(2/math.Pi)
		return linear, 0.044715 * linear
	}
	return 1, 0
}

func (f Gate) cpuSettings() []float64 {
	linear, cubic := f.polynomial()
	return []float64{linear, cubic, oneIf(f == SigmoidGate)}
}

// evaluate gives f and its derivative.
func (f Gate) evaluate(gate *Node) (value, derivative *Node) {
	argument, slope := gate, gate // slope is gate times the argument's derivative
	if linear, cubic := f.polynomial(); cubic != 0 {
		argument = Mul(gate, AddScalar(MulScalar(Square(gate), cubic), linear))
		slope = Mul(gate, AddScalar(MulScalar(Square(gate), 3*cubic), linear))
	}
	sigmoid := Sigmoid(argument)
	if f == SigmoidGate {
		return sigmoid, Mul(sigmoid, OneMinus(sigmoid))
	}
	return Mul(gate, sigmoid), Mul(sigmoid, OnePlus(Mul(slope, OneMinus(sigmoid))))
}

// Apply is f(gate)·up, in the matmul operand type.
func (f Gate) Apply(gate, up *Node) *Node {
	if onCPU(gate, rowwiseName) {
		return cpuRowwise(cpu.Gate, operandLike(gate), f.cpuSettings(), gate, up)
	}
	value, _ := f.evaluate(device.Widen(gate))
	return device.Narrow(Mul(value, device.Widen(up)))
}

// Backward also gives Apply's result again, which is cheaper than keeping it.
func (f Gate) Backward(gate, up, dy *Node) (dGate, dUp, y *Node) {
	if onCPU(gate, rowwiseName) {
		return cpuGateBackward(f, gate, up, dy)
	}
	value, derivative := f.evaluate(device.Widen(gate))
	up, dy = device.Widen(up), device.Widen(dy)
	return device.Narrow(Mul(Mul(dy, up), derivative)), device.Narrow(Mul(dy, value)), device.Narrow(Mul(value, up))
}

// SwiGLU is gate·σ(gate)·up.
func SwiGLU(gate, up *Node) *Node { return SiLUGate.Apply(gate, up) }

// SwiGLUBackward is [Gate.Backward] for SwiGLU.
func SwiGLUBackward(gate, up, dy *Node) (dGate, dUp, y *Node) { return SiLUGate.Backward(gate, up, dy) }
