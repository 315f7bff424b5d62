package grade

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// checkPairs reads lines of "a == b" and "a != b", and tries each both ways round.
func checkPairs(t *testing.T, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		a, b, want := strings.Cut(strings.TrimSpace(line), " == ")
		if !want {
			var ok bool
			a, b, ok = strings.Cut(a, " != ")
			assert.True(t, ok, "malformed line %q", line)
		}
		assert.Equal(t, want, Equal(a, b), "%s", line)
		assert.Equal(t, want, Equal(b, a), "reversed: %s", line)
	}
}

func TestUnequalAnswersAreNotAccepted(t *testing.T) {
	checkPairs(t, `
		1/3^70 != 1/3^71
		2x-y+5=0 != 2x+3y+6=0
		12 and 20 != 20
		10^{30}+1 != 10^{30}
		10^{20}+\sqrt2 != 10^{20}+\sqrt3
		e^{-1000} != e^{-2000}
		e^{-1000} != 0
		1 1/2 != 11/2
		1 2 != 12
		4abc != 4
		4 xyz != 4
		2 m x != 2
		5 squared != 5
		5 or more != 5
		3 fourths != 3
		5!! != (5!)!
		1/0 != 2/0`)
	assert.False(t, Equal("", ""))
	assert.False(t, Equal("$", "$"))
}

func TestNumbers(t *testing.T) {
	checkPairs(t, `
		$29.00 == 29
		-3 != 3
		025 == 25
		-0 == 0
		100 != 10
		10.0 != 1
		1,000,000 == 1e6
		32,\!348 == 32348
		14{,}916 == 14\,916
		1,2345 != 12345
		\$1,234.50 == 1234.5
		.5 == \frac12
		−\dfrac{3}{4} == \frac{-3}4
		1\frac{4}{5} == 9/5
		-2\frac12 == -2.5
		1 1/2 == 1½
		0.1\overline{6} == 1/6
		0.\overline{27} == 3/11
		4.5e33 == 4.5 \times 10^{33}
		3e-4 == 0.0003
		2e-1 == 2e - 1
		1.5 million == 1,500,000
		1.5 million != 1.5
		2^10 == 1024
		2^3^2 == 512
		2^{2020} == 4^{1010}
		\binom{10}{3} == 5!
		{5 \choose 2} == 10`)
}

func TestOnlyLongDecimalsStandForExactValues(t *testing.T) {
	checkPairs(t, `
		0.333333 == 1/3
		3.3333333333333335 == 10/3
		-1.41421 == -\sqrt2
		0.33 != 1/3
		0.333334 != 1/3
		3.14 != \pi
		0.123456 != 0.1234561
		1000000.5 != 1000000`)
}

func TestUnitsAndPercentages(t *testing.T) {
	checkPairs(t, `
		18 dollars == 18
		15\mbox{ cm}^2 == 15
		5 cm == 5\text{ centimeters}
		5 cm != 5 m
		9.8 \mathrm{m/s^2} == 9.8
		12 more apples than Tom == 12
		3 hours != 3 minutes
		5 dollars != 5 cents
		90^\circ == 90 degrees
		90° == \frac{\pi}{2}
		-40^{\circ}C == -40
		25\% == 25
		25 percent == 0.25
		25% != 0.25%
		52_8 == 52_{8}
		52_8 != 52_9
		4:30 p.m. == \text{4:30 PM}
		4:30 pm != 4:30 am
		4:30 != 2:15
		3:4 == 3/4`)
}

func TestExpressions(t *testing.T) {
	checkPairs(t, `
		\sqrt{8} == 2\sqrt2
		4\sqrt2 != 4
		\frac{1}{\sqrt3} == sqrt(3)/3
		\sqrt[3]{-8} == -2
		\sqrt{3+2\sqrt2} == 1+√2
		(1+i)^2 == 2i
		\sqrt{-4} == 2i
		6-5i != 6+5i
		e^{i\pi} == -1
		\sin 30^\circ == 0.5
		\sin\pi == 0
		\sin^2 x + \cos^2 x == 1
		2\sin x\cos x == \sin 2x
		\cot x == 1/\tan(x)
		\sin^{-1}(1) == \pi/2
		\log_2 8 == 3
		\ln(ab) == \ln a + \ln b
		\log 2 != \ln 2
		(x+1)^2 == x^2+2x+1
		\frac{x^2-1}{x-1} == x+1
		(a+5)(b+2) != (a+2)(b+5)
		|x| != x
		|xy| != xy
		\sqrt{x^2} == |x|
		|x-5| != 5-x
		R != r
		a_1 != a_2
		f(2) != 2f
		I(0) != 0
		\dot{x}_0 != x_0
		\dot{x}_0 + y^{\prime} == y' + \dot x_0
		\binom{n}{2} == \frac{n(n-1)}{2}
		\lfloor 7/2 \rfloor == \lceil \sqrt5 \rceil
		+\infty == ∞
		-\infty != \infty`)
}

func TestEquations(t *testing.T) {
	checkPairs(t, `
		x = 3 == 3
		x = 3 != y = 3
		x = 1+2 = 3 == x=3
		x = 1/3 \approx 0.33 == 1/3
		3 \times 6 = 18 == 18
		f(x) = 2x == 2x
		|AB| = 4 == 4
		xy = 1 != 1
		2x+z = 1 != 1
		y = 2x+1 == 4x-2y+2 = 0
		y = 2x+1 != y = 2x-1
		x^2 = 4 != x = 2
		x+y < 1 == 2 > 2y+2x
		x+y < 1 != x+y > 1
		x+y < 1 != -x-y < -1
		f(2) < f(1) < f(4) != f(1) < f(2) < f(4)`)
}

func TestCollections(t *testing.T) {
	checkPairs(t, `
		1, -2 == -2 \text{ and } 1
		\{1,2,3\} == 3,2,1
		1, 2 != 1, 2, 3
		1, 1, 2 != 1, 2, 2
		1 \pm \sqrt2 == 1-\sqrt2, 1+\sqrt2
		x = \pm 3 == x=3 or x=-3
		\pm 3 != 3
		(1,2) != (2,1)
		(1,2) != \{1,2\}
		(2,500) != 2500
		\left( 3, \frac{\pi}{2} \right) == (3, π/2)
		(x,y) = (3,2) == (3,2)
		x=1, y=2 == y=2, x=1
		x=1, y=2 == (1,2)
		x=1, y=2 != 2, 1
		x=1, y=2 != x=2, y=1
		x_1=1, x_2=2 == 2, 1
		(1,2),(3,4) == (3,4),(1,2)
		\emptyset == \{\}
		\begin{pmatrix} 1/2 & 0 \\ 0 & 1 \end{pmatrix} == \frac12\begin{bmatrix}1&0\\0&2\\\end{bmatrix}
		\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} != \begin{pmatrix} 1 & 3 \\ 2 & 4 \end{pmatrix}
		\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} != (1,2,3,4)
		\begin{vmatrix} 1 & 2 \\ 3 & 4 \end{vmatrix} != \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}
		\begin{pmatrix} 1 \\ 2 \end{pmatrix} == \langle 1, 2 \rangle`)
}

func TestIntervals(t *testing.T) {
	checkPairs(t, `
		[0,1) != (0,1)
		(1,2] == 1 < x \le 2
		(1,2) != 1 < x \le 2
		x \in [-2,7] == 7 \ge x \ge -2
		x > 3 == (3, \infty)
		x > 3 != y > 3
		x > 3 != 3
		x < 1 or x > 3 == (3,\infty) \cup (-\infty,1)
		x > 1 and x < 3 == (1,3)
		x > 1 or x < 3 != (1,3)
		x \neq 2 == \mathbb{R} \setminus \{2\}
		(0,1] \cup (1,2) == (0,2)
		(0,1) \cup (1,2) != (0,2)
		\{x \mid x \geq 1\} == [1, +\infty)
		(a,b) \cup (c,d) == (c,d) \cup (a,b)`)
}

func TestChoicesAndWords(t *testing.T) {
	checkPairs(t, `
		\text{(C)} == C
		c == (C)
		C == \textbf{(C)}\ 12
		C != (B) 12
		C != (C) or (D)
		\text{Evelyn} == evelyn
		\text{even} != \text{odd}
		\text{east} != seat
		yes == YES
		no solution == \text{No solution.}`)
}
