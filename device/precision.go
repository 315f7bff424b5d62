package device

import (
	"fmt"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
)

// Of is the device that x's program is being built for.
func Of(x *graph.Node) *Device { return x.Graph().Backend().(*textBackend).device }

// Narrow converts x to the type of products' operands.
func Narrow(x *graph.Node) *graph.Node { return graph.ConvertDType(x, Of(x).Operand()) }

// Widen converts x to the type of sums.
func Widen(x *graph.Node) *graph.Node { return graph.ConvertDType(x, Of(x).Float()) }

// Product is Einsum in mixed precision: narrow operands, and a wide result. XLA's fast bf16
// kernels take exactly this form. GoMLX's own Einsum drops the result's type, and the accumulator
// type that its Dot adds by default asks XLA for a float32 product. The result's axes must be in XLA's order: shared ones, then lhs's, then rhs's.
//
// GoMLX differentiates a product into a broadcast and a sum, some fifty times slower than the two
// products it should be. Hot paths therefore write their backward passes out.
func Product(equation string, lhs, rhs *graph.Node) *graph.Node {
	operands, result, _ := strings.Cut(equation, "->")
	left, right, _ := strings.Cut(operands, ",")
	var leftSummed, rightSummed, leftShared, rightShared []int
	var shared, free string
	for i, axis := range left {
		switch j := strings.IndexRune(right, axis); {
		case j < 0:
			free += string(axis)
		case strings.ContainsRune(result, axis):
			leftShared, rightShared, shared = append(leftShared, i), append(rightShared, j), shared+string(axis)
		default:
			leftSummed, rightSummed = append(leftSummed, i), append(rightSummed, j)
		}
	}
	for _, axis := range right {
		if !strings.ContainsRune(left, axis) {
			free += string(axis)
		}
	}
	if shared+free != result {
		panic(fmt.Errorf("the product %q must give %q", equation, shared+free))
	}
	return graph.Dot(Narrow(lhs), Narrow(rhs)).WithAccumulatorDType(dtypes.InvalidDType).
		WithOutputDType(Of(lhs).Float()).General(leftSummed, leftShared, rightSummed, rightShared)
}
