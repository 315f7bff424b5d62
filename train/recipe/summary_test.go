package recipe

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/stats"
	"fullstep/solve"
)

func TestTheVerdictClaimsNoMoreThanItsInterval(t *testing.T) {
	tested := func(right int) *measurement {
		correct := append(slices.Repeat([]bool{true}, right), make([]bool, 40-right)...)
		return &measurement{Stage: "base", Test: score{Evaluation: solve.Evaluation{Problems: 40, Correct: correct, Accuracy: stats.Share(correct)}}}
	}
	before := tested(20)
	assert.Regexp(t, `^The model is better: on 40 test problems its accuracy went from 50.0% to 75.0%, a change of \+25.0 points \(95% interval \+`, verdict(before, tested(30)))
	assert.Regexp(t, `^The model is worse: .* -25.0 `, verdict(before, tested(10)))
	assert.Regexp(t, `^The model is not shown to be better: .* \+2.5 .* could be chance`, verdict(before, tested(21)))
	assert.Regexp(t, `^The model is no better: .* is 50.0%`, verdict(before, before))
}
