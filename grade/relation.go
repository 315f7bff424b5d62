package grade

import (
	"slices"
	"unicode"

	"fullstep/grade/internal/notation"
)

func hasVariable(n *node) bool { return n.Contains((*node).IsVariable) }

// isName is true of what an answer may be called: x, f(x), AB, (x, y), a:b, "total".
func isName(n *node) bool {
	allNames := func() bool { return !slices.ContainsFunc(n.Args, func(arg *node) bool { return !isName(arg) }) }
	switch n.Kind {
	case notation.Symbol:
		return n.Text != "pi" && n.Text != "infty"
	case notation.Words:
		return true
	case notation.Tuple, notation.Ratio:
		return allNames()
	case notation.Apply:
		if n.Text == "*" || n.Text == "/" || n.Text == "abs" { // the lengths AB, |AB| and AB/CD, but not the product xy
			return allNames() && n.Contains(func(part *node) bool { return part.Kind == notation.Symbol && unicode.IsUpper(rune(part.Text[0])) })
		}
		return n.Text[len(n.Text)-1] == ')'
	}
	return false
}

// assignment splits "name = value" or "name ∈ set", and returns nils for anything else.
func assignment(n *node) (name, value *node) {
	if n.Kind != notation.Relation || len(n.Signs) != 1 || n.Signs[0] != "=" && n.Signs[0] != "∈" ||
		!isName(n.Args[0]) || n.Args[1].Contains(n.Args[0].Same) {
		return nil, nil
	}
	return n.Args[0], n.Args[1]
}

// simplify reduces a calculation such as x = 2·3 = 6 ≈ 6.0 to its claim, x = 6, and turns every
// descending inequality round.
func simplify(n *node) *node {
	if n.Kind != notation.Relation {
		return n
	}
	only := func(signs ...string) bool {
		return !slices.ContainsFunc(n.Signs, func(sign string) bool { return !slices.Contains(signs, sign) })
	}
	switch {
	case only(">", "≥"):
		turned := &node{Kind: notation.Relation, Args: slices.Clone(n.Args)}
		slices.Reverse(turned.Args)
		for _, sign := range slices.Backward(n.Signs) {
			if sign == ">" {
				turned.Signs = append(turned.Signs, "<")
			} else {
				turned.Signs = append(turned.Signs, "≤")
			}
		}
		return turned
	case only("=", "≈"):
		last := len(n.Args) - 1
		if last > 0 && n.Signs[last-1] == "≈" && !hasVariable(n.Args[last-1]) && !isName(n.Args[last-1]) {
			last-- // the exact value, not its rounding
		}
		first, result := n.Args[0], n.Args[last]
		if !isName(first) && !hasVariable(result) && (!hasVariable(first) || last > 1) {
			return result
		}
		return &node{Kind: notation.Relation, Args: []*node{first, result}, Signs: []string{"="}}
	}
	return n
}

func (c *comparison) equalRelation(relation, other *node) bool {
	name, value := assignment(relation)
	if other.Kind != notation.Relation {
		return name != nil && c.equal(value, other)
	}
	if otherName, otherValue := assignment(other); name != nil && otherName != nil && name.Same(otherName) {
		return c.equal(value, otherValue)
	}
	if !slices.Equal(relation.Signs, other.Signs) {
		return false
	}
	if c.inOrder(relation.Args, other.Args) {
		return true
	}
	if len(relation.Signs) > 1 || relation.Signs[0] == "∈" {
		return false
	}
	// An equation may be multiplied by any constant, an inequality only by a positive one.
	sign := c.Proportion(notation.Call("-", relation.Args...), notation.Call("-", other.Args...))
	return sign > 0 || sign < 0 && (relation.Signs[0] == "=" || relation.Signs[0] == "≠")
}
