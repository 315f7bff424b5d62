package grade

import (
	"math"
	"slices"

	"fullstep/grade/internal/algebra"
	"fullstep/grade/internal/notation"
)

type node = notation.Node

// A comparison walks two answers together, and leaves their scalars to the calculator.
type comparison struct{ algebra.Calculator }

func (c *comparison) equal(a, b *node) bool {
	if !c.Spend(1 + (size(a)+size(b))/16) {
		return false
	}
	a, b = simplify(a), simplify(b)
	if a.Same(b) {
		return true
	}
	// either reports whether a or b passes the test. If only b does, it swaps them, so that a is the one.
	either := func(test func(*node) bool) bool {
		if !test(a) {
			a, b = b, a
		}
		return test(a)
	}
	if either(describesRegion) && c.equalRegions(a, b) {
		return true
	}
	switch {
	case either(isCollection):
		return c.equalCollections(a, b)
	case either(ofKind(notation.Relation)):
		return c.equalRelation(a, b)
	case either(ofKind(notation.Quantity)):
		return c.equalQuantity(a, b)
	case either(ofKind(notation.Matrix)):
		return c.equalMatrix(a, b)
	case either(ofKind(notation.Ratio)):
		// Terms are not reduced, since 4:30 may be a time and is then not 2:15.
		return (b.Kind == notation.Ratio || b.Is(notation.Apply, "/")) && c.inOrder(a.Args, b.Args)
	case either(ofKind(notation.Tuple)):
		return b.Is(notation.Tuple, a.Text) && c.inOrder(a.Args, b.Args)
	case either(ofKind(notation.Union)):
		return b.Kind == notation.Union && c.inAnyOrder(unionParts(a), unionParts(b))
	case either(ofKind(notation.Words)):
		return a.Text == asWord(b)
	}
	return c.Equal(a, b) || c.sameInfinity(a, b)
}

func size(n *node) (count int) {
	n.Contains(func(*node) bool {
		count++
		return false
	})
	return count
}

func ofKind(kind notation.Kind) func(*node) bool { return func(n *node) bool { return n.Kind == kind } }

func (c *comparison) sameInfinity(a, b *node) bool {
	x, ok := c.Real(a)
	if !ok || !math.IsInf(x, 0) {
		return false
	}
	y, ok := c.Real(b)
	return ok && x == y
}

// asWord gives the lower-case letters of a product such as ODD, which was a word after all.
func asWord(n *node) string {
	switch {
	case n.Kind == notation.Symbol && len(n.Text) == 1:
		return string(n.Text[0] | 0x20)
	case n.Is(notation.Apply, "*"):
		return asWord(n.Args[0]) + asWord(n.Args[1])
	}
	return "?"
}

func (c *comparison) equalQuantity(quantity, other *node) bool {
	if other.Kind == notation.Quantity {
		// A noun agrees with any unit, but two known units must be the same.
		return (quantity.Text == other.Text || quantity.Text == "" || other.Text == "") && c.equal(quantity.Args[0], other.Args[0])
	}
	// Data sets give 25% both as 25 and as 0.25, and 90° both as 90 and as π/2.
	return c.equal(quantity.Args[0], other) || c.Equal(quantity, other)
}

func (c *comparison) equalMatrix(matrix, other *node) bool {
	if other.Kind == notation.Matrix {
		return c.inOrder(matrix.Args, other.Args)
	}
	var entries []*node
	for _, row := range matrix.Args {
		entries = append(entries, row.Args...)
	}
	isVector := len(matrix.Args) == 1 || len(matrix.Args) == len(entries)
	return isVector && other.Is(notation.Tuple, "()") && c.inOrder(entries, other.Args)
}

func (c *comparison) inOrder(a, b []*node) bool { return slices.EqualFunc(a, b, c.equal) }

func (c *comparison) inAnyOrder(a, b []*node) bool {
	if len(a) != len(b) {
		return false
	}
	unmatched := slices.Clone(b)
	for _, item := range a {
		index := slices.IndexFunc(unmatched, item.Same)
		if index < 0 {
			index = slices.IndexFunc(unmatched, func(other *node) bool { return c.equal(item, other) })
		}
		if index < 0 {
			return false
		}
		unmatched = slices.Delete(unmatched, index, index+1)
	}
	return true
}
