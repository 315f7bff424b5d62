package grade

import (
	"slices"
	"strings"

	"fullstep/grade/internal/notation"
)

func isPlusMinus(n *node) bool { return n.Is(notation.Apply, "±") || n.Is(notation.Apply, "∓") }

func countPlusMinus(n *node) (count int) {
	n.Contains(func(part *node) bool {
		if isPlusMinus(part) {
			count++
		}
		return false
	})
	return count
}

// isCollection is true of an answer with several values in no order. With two ± signs it is unclear
// whether they vary together, so such an answer equals only its own form.
func isCollection(n *node) bool {
	return n.Kind == notation.List || n.Kind == notation.Set || countPlusMinus(n) == 1
}

// members lists a collection's values, with ± written out.
func members(n *node) []*node {
	items := []*node{n}
	if n.Kind == notation.List || n.Kind == notation.Set {
		items = n.Args
	}
	var result []*node
	for _, item := range items {
		if item.Kind != notation.List && item.Kind != notation.Set && countPlusMinus(item) == 1 {
			result = append(result, withSign(item, "+"), withSign(item, "-"))
		} else {
			result = append(result, item)
		}
	}
	return result
}

func withSign(n *node, sign string) *node {
	result := n.Map(func(arg *node) *node { return withSign(arg, sign) })
	if isPlusMinus(n) {
		result.Text = sign
	}
	return result
}

func (c *comparison) equalCollections(collection, other *node) bool {
	if name, _ := assignment(other); name != nil && other.Args[1].Kind == notation.Set {
		other = other.Args[1]
	}
	a, b := inCoordinateOrder(members(collection)), inCoordinateOrder(members(other))
	switch {
	case other.Is(notation.Tuple, "()") && !isCollection(other) && len(a) > 1:
		return collection.Kind == notation.List && collection.Text != "or" && c.inOrder(a, other.Args)
	case namesSeveral(a) != namesSeveral(b):
		return c.inOrder(a, b) // x = 1, y = 2 is 1, 2 but not 2, 1
	}
	return c.inAnyOrder(a, b)
}

// inCoordinateOrder sorts y = 2, x = 1 by name, if the names are neighbours in the alphabet. Others, such as n and k, have no usual order.
func inCoordinateOrder(items []*node) []*node {
	letterOf := func(item *node) int {
		if name, _ := assignment(simplify(item)); name != nil && name.Kind == notation.Symbol && len(name.Text) == 1 {
			return int(name.Text[0])
		}
		return 0
	}
	sorted := slices.SortedFunc(slices.Values(items), func(a, b *node) int { return letterOf(a) - letterOf(b) })
	for i, item := range sorted {
		if letterOf(item) == 0 || letterOf(item) == 'w' || letterOf(item) != letterOf(sorted[0])+i { // w may come first or last
			return items
		}
	}
	return sorted
}

// namesSeveral reports whether items give values to different unknowns. x₁ and x₂ are one unknown's roots.
func namesSeveral(items []*node) bool {
	var first *node
	return slices.ContainsFunc(items, func(item *node) bool {
		name, _ := assignment(simplify(item))
		if name == nil {
			return false
		}
		stem := *name
		stem.Text, _, _ = strings.Cut(name.Text, "_")
		if first == nil {
			first = &stem
		}
		return !first.Same(&stem)
	})
}

func unionParts(n *node) []*node {
	if n.Kind != notation.Union {
		return []*node{n}
	}
	return append(unionParts(n.Args[0]), unionParts(n.Args[1])...)
}
