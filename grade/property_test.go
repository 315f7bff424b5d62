package grade

import (
	"flag"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"fullstep/grade/internal/notation"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

// arithmetic generates an expression, and works out its value alongside.
func arithmetic(t *rapid.T, depth int) (string, *big.Rat) {
	if depth == 0 {
		n := rapid.Int64Range(0, 9999).Draw(t, "number")
		return fmt.Sprint(n), big.NewRat(n, 1)
	}
	left, x := arithmetic(t, rapid.IntRange(0, depth-1).Draw(t, "left"))
	right, y := arithmetic(t, depth-1)
	switch choice := rapid.IntRange(0, 4).Draw(t, "operator"); {
	case choice == 0 && y.Sign() != 0:
		return `\frac{` + left + `}{` + right + `}`, x.Quo(x, y)
	case choice == 1:
		return `\left(` + left + `\right) \cdot (` + right + `)`, x.Mul(x, y)
	case choice == 2:
		return left + ` - (` + right + `)`, x.Sub(x, y)
	case choice == 3:
		return `(` + left + `)^{2}`, x.Mul(x, x)
	}
	return left + "+" + right, x.Add(x, y)
}

func TestArithmeticIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, value := arithmetic(t, 4)
		require.True(t, Correct(value.String(), `So $\boxed{`+text+`}$.`))
		nearby := new(big.Rat).Add(value, big.NewRat(1, 1e18))
		require.False(t, Equal(nearby.String(), text))
	})
}

func TestAProductEqualsItsExpansionAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func() int { return rapid.IntRange(-30, 30).Draw(t, "coefficient") }
		a, b, c, d := draw(), draw(), draw(), draw()
		product := fmt.Sprintf("(%dx%+dy)(%dx%+dy)", a, b, c, d)
		expansion := func(slip int) string { return fmt.Sprintf("%dx^2%+dxy%+dy^2", a*c, a*d+b*c+slip, b*d) }
		require.True(t, Equal(product, expansion(0)))
		require.False(t, Equal(product, expansion(1)))
	})
}

func TestUnionsOfIntervalsAreEqualWhenTheyHoldTheSamePoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Ends are whole numbers, so the multiples of a half tell any two unions apart.
		union := func() (string, [7]bool) {
			var parts []string
			var halves [7]bool
			for range rapid.IntRange(2, 4).Draw(t, "parts") {
				low := rapid.IntRange(0, 2).Draw(t, "low")
				high := rapid.IntRange(low+1, 3).Draw(t, "high")
				lowOpen, highOpen := rapid.IntRange(0, 1).Draw(t, "open"), rapid.IntRange(0, 1).Draw(t, "open")
				parts = append(parts, fmt.Sprintf("%c%d,%d%c", "[("[lowOpen], low, high, "])"[highOpen]))
				for half := 2*low + lowOpen; half <= 2*high-highOpen; half++ {
					halves[half] = true
				}
			}
			return strings.Join(parts, `\cup`), halves
		}
		a, pointsOfA := union()
		b, pointsOfB := union()
		require.Equal(t, pointsOfA == pointsOfB, Equal(a, b), "%s and %s", a, b)
	})
}

// hugeAnswers would each take hours, or all memory, if computed.
var hugeAnswers = []string{
	`9^{9^{9^{9^{9}}}}`, `9^9^9^9^9`, `(((9^{999})^{999})^{999})^{999}`, `1e999999999`, `999999999!`,
	`\binom{999999999}{499999999}`, `x^{99999999}`, strings.Repeat("(", 900) + "2" + strings.Repeat(")", 900),
}

func TestATowerOfPowersIsRefusedNotComputed(t *testing.T) {
	for _, answer := range hugeAnswers {
		assert.False(t, Equal("1", answer), answer)
		assert.True(t, Equal(answer, " "+answer), answer)
	}
	assert.False(t, Equal(`9^{9^{9^{9^{9}}}}`, `9^{9^{9^{9^{8}}}}`))
}

func TestAComparisonEndsWhenItsBudgetIsSpent(t *testing.T) {
	term := `+\frac{7^{1000}}{3^{2000}}`
	sum := func(terms int) bool {
		return new(comparison).equal(notation.Parse(strings.Repeat(term+"x", terms)), notation.Parse(fmt.Sprintf("%dx(%s)", terms, term)))
	}
	assert.True(t, sum(2))
	assert.False(t, sum(70))
}

var fragments = strings.Fields(`0 1 2.5 1,000 9 x y e i f A \pi \infty + - * / ^ _ ! % ° = < \le \ne \approx \in \pm , ; : | ( ) [ ] { }
	\{ \} \frac \sqrt \binom \sin \tan \log \ln \text{ \overline \cup \setminus \emptyset \lfloor \rfloor \begin{pmatrix} \end{pmatrix} & \\
	and or cm million $ \( \) \boxed{ #### A: Q: answer is ** . \ é`)

func TestAnyTextGetsTheSameVerdictBothWaysRound(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(fragments), 0, 6), func(parts []string) string { return strings.Join(parts, " ") })
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			a, b := text.Draw(t, "a"), text.Draw(t, "b")
			require.Equal(t, Equal(a, b), Equal(b, a))
			require.NotPanics(t, func() { Correct(a, b) })
		}
	})
}

func FuzzCorrect(f *testing.F) {
	for _, answer := range append(hugeAnswers[:7:7], `x<1 or x\ge 3`, `(0,1]\cup\{2\}`, `y=\pm\sqrt[3]{|x|}`, `\log_2\sin^2 x`,
		`2\begin{pmatrix}1&2\\3&4\end{pmatrix}`, `\text{(C) } 1,000.\overline{3}\%`, `x=1;y=2:3 cm`, strings.Join(fragments, "")) {
		f.Add(answer, `\boxed{`+answer+`+0}`)
		f.Add(answer, "The answer is $"+answer+"$.\nQ: 2?\n#### 1")
	}
	f.Fuzz(func(t *testing.T, gold, completion string) {
		answer, ok := Extract(completion)
		require.Equal(t, ok, answer != "")
		require.True(t, ok || !Correct(gold, completion))
		Correct(gold, completion)
		Equal(gold, completion)
	})
}

// BenchmarkWorstCases shows how long the costliest inputs known take.
func BenchmarkWorstCases(b *testing.B) {
	fill := func(unit string, size int) string { return strings.Repeat(unit, size/len(unit)) }
	for name, pair := range map[string][2]string{
		"tower":     {"1", `\boxed{` + hugeAnswers[0] + `}`},
		"fractions": {"x", `\boxed{` + fill(`+\frac{7^{1900}}{3^{3000}}x`, 1990) + `}`},
		"lists":     {fill(`\sin x,`, 1990) + "1", `\boxed{1` + fill(`,\sin(1x)`, 1990) + `}`},
		"unions":    {fill(`x≠1,`, 1990) + "x≠2", `\boxed{` + fill(`x≠3,`, 1990) + `x≠1}`},
		"boxes":     {"1", fill(`\boxed{`, 1<<20)},
		"dollars":   {"1", fill(`$1 \(`, 1<<20)},
		"questions": {"1", fill(fill("how so? ", 900)+"\n", 1<<20)},
		"labels":    {"1", fill("Q 1: answer: "+fill("$a$ ", 1900)+"x y z w v u\n", 1<<20)},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Correct(pair[0], pair[1])
			}
		})
	}
}
