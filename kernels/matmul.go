package kernels

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Term is one matmul in mixed precision, to be computed by [Sum]; see [device.Product].
type Term struct {
	equation string
	lhs, rhs *Node
}

// Product describes a matmul by an einsum equation such as "ti,oi->to". The rhs may be quantized,
// and in that equation the lhs may come from [QuantizeFor].
func Product(equation string, lhs, rhs *Node) Term { return Term{equation, lhs, rhs} }

// Sum adds matmuls to base, which may be nil. The result is in f32. A kernel accumulates them all in
// one pass, where separate matmuls would each write a whole result.
func Sum(base *Node, terms ...Term) *Node {
	if form, fits := matmulForm(terms); fits && onCPU(terms[0].lhs, matmulName) {
		return cpuSum(base, terms, form, device.Of(terms[0].lhs).Float())
	}
	return accumulate(base, terms, device.Product)
}

// accumulate has each matmul add itself to the sum so far, which cuBLAS does as it writes its result. The first
// term is the largest, and comes last: its arithmetic hides the reading, and its size does not round the others away.
func accumulate(sum *Node, terms []Term, product func(equation string, lhs, rhs *Node) *Node) *Node {
	for _, term := range slices.Backward(terms) {
		lhs := dequantize(term.lhs, nil)
		result := product(term.equation, lhs, dequantize(term.rhs, lhs))
		if sum != nil {
			result = Add(result, ConvertDType(sum, result.DType()))
		}
		sum = result
	}
	return sum
}

// NarrowSum is Sum with its result in the matmul operand type.
func NarrowSum(base *Node, terms ...Term) *Node {
	if form, fits := matmulForm(terms); fits && onCPU(terms[0].lhs, matmulName) {
		return cpuSum(base, terms, form, device.Of(terms[0].lhs).Operand())
	}
	if device.Of(terms[0].lhs).IsGPU() {
		return accumulate(base, terms, device.NarrowProduct)
	}
	return device.Narrow(Sum(base, terms...))
}
