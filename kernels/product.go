package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Term is a product of two matrices, with an equation such as "ti,oi->to".
type Term struct {
	Equation string
	LHS, RHS *Node
}

// Product multiplies two matrices in mixed precision; see device.Product.
func Product(equation string, lhs, rhs *Node) *Node {
	return AddProducts(nil, Term{equation, lhs, rhs})
}

// AddProducts adds products to base, which may be nil. A kernel sums them all as it goes, where
// separate products would each write a whole result.
func AddProducts(base *Node, terms ...Term) *Node {
	if form, fits := productForm(terms); fits && onCPU(terms[0].LHS, productName) {
		return cpuAddProducts(base, terms, form)
	}
	for _, term := range terms {
		if product := device.Product(term.Equation, term.LHS, term.RHS); base == nil {
			base = product
		} else {
			base = Add(base, product)
		}
	}
	return base
}
