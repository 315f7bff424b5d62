package algebra

import (
	"math"
	"math/cmplx"
	"strings"

	"fullstep/grade/internal/notation"
)

// roundedDigits is how many significant digits a decimal needs to stand for an exact value.
const roundedDigits = 6

func varies(node *notation.Node) bool { return node.Contains((*notation.Node).IsVariable) }

// sample passes both expressions' values to agree at each trial where both are defined.
// It reports whether they always agreed, at enough trials to mean something.
func (c *Calculator) sample(a, b *notation.Node, agree func(x, y value) bool) bool {
	chosen, needed := trials, 2
	if !varies(a) && !varies(b) {
		chosen, needed = trials[:1], 1
	}
	for _, trial := range chosen {
		c.trial = trial
		x, y := c.evaluate(a), c.evaluate(b)
		if !x.defined() || !y.defined() {
			continue
		}
		if !c.afford((x.bits()+y.bits())/2) || !agree(x, y) {
			return false
		}
		needed--
	}
	return needed <= 0 && c.Spend(0)
}

// Equal reports whether two expressions have the same value. A long decimal also equals the fraction
// or irrational number that it is the rounding of.
func (c *Calculator) Equal(a, b *notation.Node) bool {
	first, second := roundingError(a), roundingError(b)
	return c.sample(a, b, func(x, y value) bool {
		return equal(x, y) || first > 0 && isRounding(x, y, first) || second > 0 && isRounding(y, x, second)
	})
}

// roundingError is half the last place of a long decimal, and 0 for anything else.
func roundingError(node *notation.Node) float64 {
	if node.Is(notation.Apply, "-") && node.Args[0].Is(notation.Number, "0") {
		node = node.Args[1]
	}
	before, decimals, _ := strings.Cut(node.Text, ".")
	if node.Kind != notation.Number || len(decimals) < 3 || strings.Contains(decimals, "e") ||
		len(strings.TrimLeft(before+decimals, "0")) < roundedDigits {
		return 0
	}
	return 0.5 * math.Pow10(-len(decimals))
}

func isRounding(decimal, of value, limit float64) bool {
	if of.rational() {
		if _, terminates := of.exact.FloatPrec(); terminates {
			return false // it could have been written in full
		}
	}
	z := of.approximate()
	return cmplx.Abs(decimal.approximate()-z) <= limit+4e-16*cmplx.Abs(z) // a printed float64 is off in its last place
}

// Proportion returns the sign of k if a = k·b for a real constant k, and 0 if there is no such k.
// Two equations say the same when the differences of their sides are in proportion.
func (c *Calculator) Proportion(a, b *notation.Node) (sign int) {
	if !varies(a) || !varies(b) {
		return 0
	}
	var factor value
	constant := c.sample(a, b, func(x, y value) bool {
		ratio := divide(x, y)
		if !factor.defined() {
			factor = ratio
		}
		return ratio.defined() && equal(ratio, factor)
	})
	if !constant {
		return 0
	}
	switch k, ok := factor.real(); {
	case ok && k > 0:
		return 1
	case ok && k < 0:
		return -1
	}
	return 0
}

// Real returns the value of a real constant, which may be infinite.
func (c *Calculator) Real(node *notation.Node) (float64, bool) {
	switch {
	case node.Is(notation.Symbol, "infty"):
		return math.Inf(1), true
	case node.Is(notation.Apply, "-") && node.Args[1].Is(notation.Symbol, "infty"):
		return math.Inf(-1), node.Args[0].Kind == notation.Number
	case varies(node):
		return 0, false
	}
	c.trial = trials[0]
	if v := c.evaluate(node); v.defined() {
		return v.real()
	}
	return 0, false
}
