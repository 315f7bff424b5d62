package algebra

import (
	"math"
	"math/big"
	"math/cmplx"
	"strings"
)

func (c *Calculator) power(base, exponent value) value {
	if !exponent.defined() {
		return undefined
	}
	count, isInteger := exponent.smallInteger()
	switch {
	case base.zero():
		if size, ok := exponent.real(); ok && size > 0 {
			return base
		}
		return undefined
	case isInteger && base.rational():
		return c.exactPower(base.exact, count)
	case !c.Spend(4):
		return undefined
	}
	z, w := base.approximate(), exponent.approximate()
	// Far out, rounding in the exponent decides the result.
	if cmplx.IsNaN(z) || cmplx.IsNaN(w) || cmplx.Abs(w) > 1e4 {
		return undefined
	}
	if x, isReal := base.real(); isReal && x < 0 {
		if exponent.rational() && exponent.exact.Denom().Bit(0) == 1 { // an odd root of a negative number is real
			sign := 1 - 2*float64(exponent.exact.Num().Bit(0))
			return nonzero(complex(sign*math.Pow(-x, real(w)), 0))
		}
		if c.trial.signed {
			return undefined
		}
		z = complex(x, 0) // a negative zero would choose the other branch
	}
	return nonzero(cmplx.Pow(z, w))
}

func (c *Calculator) exactPower(base *big.Rat, count int64) value {
	size := int64(base.Num().BitLen()+base.Denom().BitLen()-2) * max(count, -count)
	if size > largestBits || !c.afford(int(size)) {
		return undefined
	}
	exponent := big.NewInt(max(count, -count))
	numerator := new(big.Int).Exp(base.Num(), exponent, nil)
	denominator := new(big.Int).Exp(base.Denom(), exponent, nil)
	if count < 0 {
		numerator, denominator = denominator, numerator
	}
	return value{exact: new(big.Rat).SetFrac(numerator, denominator)}
}

func (c *Calculator) factorial(v value) value {
	if n, ok := v.smallInteger(); ok {
		if n < 0 || n > 1000 || !c.afford(10*int(n)) {
			return undefined
		}
		return value{exact: new(big.Rat).SetInt(new(big.Int).MulRange(1, n))}
	}
	if x, ok := v.real(); ok && x > -1 {
		return nonzero(complex(math.Gamma(x+1), 0))
	}
	return undefined
}

func (c *Calculator) binomial(n, k value) value {
	count, ok := k.smallInteger()
	if !ok {
		rest := add(n, negate(k))
		if !rest.defined() {
			return undefined
		}
		top, left, right := c.factorial(n), c.factorial(k), c.factorial(rest)
		if !top.defined() || !left.defined() || !right.defined() {
			return undefined
		}
		return nonzero(top.approximate() / left.approximate() / right.approximate())
	}
	if count < 0 {
		return undefined
	}
	result := whole(1)
	for i := range count {
		factor := add(n, whole(-i))
		if !factor.defined() || !c.Spend(3) || !c.afford(result.bits()+n.bits()) {
			return undefined
		}
		result = multiply(result, factor)
		if result.defined() {
			result = divide(result, whole(i+1))
		}
		if !result.defined() {
			return undefined
		}
	}
	return result
}

func piecewise(name string, v value) value {
	x, isReal := v.real()
	switch {
	case name == "abs" && v.rational():
		return value{exact: new(big.Rat).Abs(v.exact)}
	case name == "abs":
		return inexact(complex(cmplx.Abs(v.approximate()), 0))
	case name == "ceil":
		if below := piecewise("floor", negate(v)); below.defined() {
			return negate(below)
		}
	case v.rational():
		return value{exact: new(big.Rat).SetInt(new(big.Int).Div(v.exact.Num(), v.exact.Denom()))}
	case isReal && math.Abs(x) < 1e9:
		return whole(int64(math.Floor(x + math.Abs(x)*tolerance)))
	}
	return undefined
}

var (
	elementary = map[string]func(complex128) complex128{
		"sin": cmplx.Sin, "cos": cmplx.Cos, "arcsin": cmplx.Asin, "arccos": cmplx.Acos, "arctan": cmplx.Atan,
		"sinh": cmplx.Sinh, "cosh": cmplx.Cosh, "tanh": cmplx.Tanh, "ln": cmplx.Log, "lg": cmplx.Log10,
		// A bare log has a base that depends on the writer. One that is neither 10 nor e keeps the
		// laws of logarithms and assumes nothing more.
		"log": func(z complex128) complex128 { return cmplx.Log(z) / 1.7318 },
	}
	quotients = map[string][2]string{"tan": {"sin", "cos"}, "cot": {"cos", "sin"}, "sec": {"", "cos"}, "csc": {"", "sin"}}
)

func (c *Calculator) function(name string, operand value) value {
	z := operand.approximate()
	if !c.Spend(2) || cmplx.IsNaN(z) {
		return undefined
	}
	if parts, ok := quotients[name]; ok {
		bottom := c.function(parts[1], operand)
		top := whole(1)
		if parts[0] != "" {
			top = c.function(parts[0], operand)
		}
		if !top.defined() || !bottom.defined() {
			return undefined
		}
		return divide(top, bottom)
	}
	switch periodic := name == "sin" || name == "cos"; {
	case name == "exp":
		return nonzero(cmplx.Exp(z))
	case strings.HasSuffix(name, "()"): // an unknown function stands in as one with no symmetry
		shift := c.trial.valueOf(name).approximate()
		return inexact(z*z*z + shift*cmplx.Sin(z+shift) + shift)
	case elementary[name] == nil, periodic && cmplx.Abs(z) > 1e6, name[0] == 'l' && c.trial.signed && real(z) < 0:
		return undefined
	case periodic && cmplx.Abs(elementary[name](z)) < 1e-14*cmplx.Abs(z): // sin π
		return whole(0)
	}
	return inexact(elementary[name](z))
}
