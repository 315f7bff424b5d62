// Package algebra decides whether two expressions are equal, by computing them.
//
// Rational arithmetic is exact, so 1/3^70 is not 1/3^71 and 10^30+1 is not 10^30. Only roots and
// transcendental functions use floating point. Variables take a few fixed, irregular values, at all
// of which two different expressions are very unlikely to agree. An operation of math/big cannot be
// interrupted, so each one's size is checked, and paid for from a budget, before it starts.
package algebra

import (
	"math"
	"math/big"
	"math/cmplx"
)

const (
	largestBits = 12_000 // of a fraction's two parts together: 1000! fits
	tolerance   = 1e-12  // relative, for the floating-point part
)

// A value is exact + rest. Keeping them apart stops a large whole number from hiding a small root.
// The zero value, with no exact part, means that the result is undefined or too large.
type value struct {
	exact *big.Rat
	rest  complex128
}

var undefined value

func (v value) defined() bool  { return v.exact != nil }
func (v value) rational() bool { return v.defined() && v.rest == 0 }
func (v value) zero() bool     { return v.rational() && v.exact.Sign() == 0 }
func (v value) bits() int      { return v.exact.Num().BitLen() + v.exact.Denom().BitLen() }

func whole(n int64) value { return value{exact: big.NewRat(n, 1)} }

func inexact(z complex128) value {
	if cmplx.IsNaN(z) || cmplx.IsInf(z) {
		return undefined
	}
	return value{new(big.Rat), z}
}

// nonzero is inexact for a result that can be 0 only by underflow.
func nonzero(z complex128) value {
	if cmplx.Abs(z) < 1e-300 {
		return undefined
	}
	return inexact(z)
}

// approximate is NaN for a value beyond the range of floating point.
func (v value) approximate() complex128 {
	exact, _ := v.exact.Float64()
	if math.IsInf(exact, 0) || math.Abs(exact) < 1e-300 && v.exact.Sign() != 0 {
		return cmplx.NaN()
	}
	return complex(exact, 0) + v.rest
}

// real returns the value as a real number, if it is one.
func (v value) real() (float64, bool) {
	z := v.approximate()
	return real(z), math.Abs(imag(z)) <= tolerance*math.Abs(real(z))
}

func (v value) smallInteger() (int64, bool) {
	if !v.rational() || !v.exact.IsInt() || v.exact.Num().BitLen() > 30 {
		return 0, false
	}
	return v.exact.Num().Int64(), true
}

func negate(v value) value { return value{new(big.Rat).Neg(v.exact), -v.rest} }

func add(a, b value) value {
	sum := value{new(big.Rat).Add(a.exact, b.exact), a.rest + b.rest}
	// What is left of terms that cancel is only their rounding error.
	noise := tolerance * (cmplx.Abs(a.rest) + cmplx.Abs(b.rest))
	switch {
	case math.IsInf(noise, 0):
		return undefined
	case noise == 0:
	case cmplx.Abs(sum.rest) <= noise:
		sum.rest = 0
	case cmplx.Abs(sum.approximate()) <= noise:
		return whole(0)
	}
	return sum
}

func multiply(a, b value) value {
	product := value{exact: new(big.Rat).Mul(a.exact, b.exact)}
	for _, pair := range [][2]value{{{exact: a.exact}, inexact(b.rest)}, {inexact(a.rest), b}} {
		if pair[0].zero() || pair[1].zero() {
			continue
		}
		term := nonzero(pair[0].approximate() * pair[1].approximate())
		if !term.defined() {
			return undefined
		}
		product = add(product, term)
		if !product.defined() {
			return undefined
		}
	}
	return product
}

func divide(a, b value) value {
	switch {
	case b.zero():
		return undefined
	case b.rational():
		return multiply(a, value{exact: new(big.Rat).Inv(b.exact)})
	case a.zero():
		return a
	}
	return nonzero(a.approximate() / b.approximate())
}

func equal(a, b value) bool { return add(a, negate(b)).zero() }
