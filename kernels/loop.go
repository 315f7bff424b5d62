package kernels

import (
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"
)

// repeat is a loop within a program. A loop's body can use no node from outside it, so it reaches them through
// variables, which hold the loop's own nodes while body runs and its results afterwards.
func repeat(count int, variables []**Node, body func(round *Node)) {
	g := (*variables[0]).Graph()
	start := []*Node{integer(g, 0)}
	for _, variable := range variables {
		start = append(start, *variable)
	}
	parameters := func() (nodes []*Node) {
		for i, node := range start {
			nodes = append(nodes, Parameter(g, fmt.Sprint("carried", i), node.Shape()))
		}
		return nodes
	}
	assign := func(nodes []*Node) {
		for i, variable := range variables {
			*variable = nodes[1+i]
		}
	}
	goesOn := NewClosure(g, func(*Graph) []*Node { return []*Node{LessThan(parameters()[0], integer(g, count))} })
	step := NewClosure(g, func(*Graph) []*Node {
		in := parameters()
		assign(in)
		body(in[0])
		results := []*Node{Add(in[0], integer(g, 1))}
		for _, variable := range variables {
			results = append(results, *variable)
		}
		return results
	})
	assign(While(goesOn, step, start...))
}

// integer is a constant that a loop's body can use. GoMLX's Scalar would give the one that it made outside.
func integer(g *Graph, value int) *Node { return Const(g, int32(value)) }

// corner is the start of x[index], for a dynamic slice.
func corner(x, index *Node) []*Node {
	return append([]*Node{index}, slices.Repeat([]*Node{integer(x.Graph(), 0)}, x.Rank()-1)...)
}

// element is x[index].
func element(x, index *Node) *Node {
	size := x.Shape().Dimensions[1:]
	return Reshape(DynamicSlice(x, corner(x, index), append([]int{1}, size...)), size...)
}

// withElement is x with x[index] replaced.
func withElement(x, index, value *Node) *Node {
	return DynamicUpdateSlice(x, InsertAxes(value, 0), corner(x, index))
}
