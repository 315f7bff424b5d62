package algebra

import (
	"hash/fnv"
	"math"
	"math/big"
	"strconv"
	"strings"

	"fullstep/grade/internal/notation"
)

// budget is the work allowed for one pair of answers, in units of one operation on small numbers.
const budget = 12_000

// A Calculator compares the parts of one pair of answers. When its budget is spent, nothing more is
// found equal. The zero value is ready to use.
type Calculator struct {
	spent int
	trial trial
}

// Spend pays for work, and reports whether the budget covered it.
func (c *Calculator) Spend(units int) bool {
	c.spent += units
	return c.spent <= budget
}

// A trial is one choice of values for the variables.
type trial struct {
	number int
	scale  int64 // in tenths: the values lie between it and three times it
	signed bool  // whether variables may be negative
}

// The negative trials tell x from |x|. In them roots and logarithms stay real, so that
// ln(ab) = ln a + ln b is not refuted outside its domain.
var trials = []trial{{0, 3, false}, {1, 11, false}, {2, 130, false}, {3, 7, true}, {4, 40, true}, {5, 40, true}}

func (t trial) valueOf(name string) value {
	digest := fnv.New32a()
	_, _ = digest.Write([]byte(name + strconv.Itoa(t.number) + name + "#")) // a hash never fails
	const prime = 1009
	numerator := t.scale * (prime + 1 + int64(digest.Sum32()>>4)%(2*prime-2))
	// All negative in one trial; in the next two, neighbouring letters take opposite signs.
	if t.signed && (t.number == 3 || (int(name[len(name)-1])+t.number)%2 == 0) {
		numerator = -numerator
	}
	return value{exact: big.NewRat(numerator, 10*prime)}
}

func (c *Calculator) evaluate(node *notation.Node) value {
	if !c.Spend(1) {
		return undefined
	}
	switch node.Kind {
	case notation.Number:
		return c.literal(node.Text)
	case notation.Symbol:
		return c.symbol(node.Text)
	case notation.Quantity:
		return c.quantity(node)
	case notation.Apply:
		operands := make([]value, len(node.Args))
		bits := 0
		for i, arg := range node.Args {
			operands[i] = c.evaluate(arg)
			if !operands[i].defined() {
				return undefined
			}
			bits += operands[i].bits()
		}
		if !c.afford(bits / 2) {
			return undefined
		}
		return c.apply(node.Text, operands)
	}
	return undefined
}

// afford pays for an operation on numbers of this size. Reducing a fraction takes quadratic time.
func (c *Calculator) afford(bits int) bool {
	return bits <= largestBits && c.Spend(bits/64+bits*bits/500_000)
}

func (c *Calculator) literal(text string) value {
	digits := len(text)
	if _, exponent, ok := strings.Cut(text, "e"); ok {
		power, err := strconv.ParseInt(exponent, 10, 16)
		if err != nil {
			return undefined
		}
		digits += int(max(power, -power))
	}
	if !c.afford(digits * 10 / 3) {
		return undefined
	}
	exact, _ := new(big.Rat).SetString(text) // nil, and so undefined, if malformed
	return value{exact: exact}
}

func (c *Calculator) symbol(name string) value {
	switch name {
	case "pi":
		return inexact(math.Pi)
	case "e":
		return inexact(math.E)
	case "i":
		return inexact(1i)
	case "infty":
		return undefined
	}
	return c.trial.valueOf(name)
}

// quantity computes the two units that are numbers.
func (c *Calculator) quantity(node *notation.Node) value {
	switch amount := c.evaluate(node.Args[0]); {
	case !amount.defined():
	case node.Text == "%":
		return divide(amount, whole(100))
	case node.Text == "°":
		return multiply(amount, inexact(math.Pi/180))
	}
	return undefined
}

func (c *Calculator) apply(name string, operands []value) value {
	first, last := operands[0], operands[len(operands)-1]
	switch name {
	case "+":
		return add(first, last)
	case "-":
		return add(first, negate(last))
	case "*":
		return multiply(first, last)
	case "/":
		return divide(first, last)
	case "^":
		return c.power(first, last)
	case "root":
		return c.power(first, divide(whole(1), last))
	case "!":
		return c.factorial(first)
	case "binom":
		return c.binomial(first, last)
	case "abs", "floor", "ceil":
		return piecewise(name, first)
	}
	return c.function(name, first)
}
