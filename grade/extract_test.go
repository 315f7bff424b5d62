package grade

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// checkAnswers takes completions and their answers, with "" for none.
func checkAnswers(t *testing.T, cases map[string]string) {
	t.Helper()
	for completion, want := range cases {
		answer, ok := Extract(completion)
		assert.Equal(t, want, answer, "%q", completion)
		assert.Equal(t, want != "", ok, "%q", completion)
	}
}

func TestCommasSignsAndDecimalsAreReadAsWritten(t *testing.T) {
	checkAnswers(t, map[string]string{
		"It is 72, in all, yes.":           "72",
		"$70,000":                          "70000",
		"#### -3":                          "-3",
		"He had $5 and now has $10.50.":    "10.50",
		"The change is -$4":                "-4",
		"That leaves 10 - x-3":             "3",
		"So she ate 3/4 of it":             "3/4",
		"The area is 12 cm^2":              "12",
		"It costs 2,74 in all":             "2,74",
		"They earn $1.5 million each year": "1.5 million",
	})
	assert.True(t, Correct("29", "She pays $29.00"))
	assert.False(t, Correct("3", "#### -3"))
}

func TestTheSameBoxTwiceIsThatValue(t *testing.T) {
	checkAnswers(t, map[string]string{
		`\boxed{5} and so \boxed{5}`:      "5",
		`\boxed{1\frac12} or \boxed{3/2}`: "3/2",
	})
}

func TestEmphasisIsNotPartOfTheAnswer(t *testing.T) {
	checkAnswers(t, map[string]string{
		"Final Answer: **73**":              "73",
		"**Final Answer:** 73\nThat took 2": "73",
		"**The answer is 73.** Step 4 ends": "73",
		"#### Final Answer\n\n$$\n73\n$$":   "73",
	})
}

func TestAnInventedQuestionDoesNotReplaceTheAnswer(t *testing.T) {
	checkAnswers(t, map[string]string{
		"The answer is 18.\n\nQuestion: What is 2+3?\nThe answer is 5.":         "18",
		"\\boxed{18}\n\nProblem 2: Add 2 and 3.\n\\boxed{5}":                    "18",
		"#### 18\nAdd 2 and 3.\n#### 5":                                         "18",
		"A: 18\nQ: Add 2 and 3.\nA: 5":                                          "18",
		"She has 18.\nQ: Add 2 and 3.\nThe answer is 5":                         "18",
		"The answer is 18.\nTom has 2 and 3. How many in all?\nThe answer is 5": "18",
		"Question: Add 2 and 3.\nThe answer is 5":                               "5",
		"How many eggs? 9.\nHow much money? 18.\nThe answer is 18":              "18",
		"The answer is 18.\nWait, what is 2+3?\nThe answer is 5":                "5",
	})
}

func TestAnUnclosedLastBoxIsNoAnswer(t *testing.T) {
	checkAnswers(t, map[string]string{
		`so \boxed{12`:                      "",
		`\boxed{3}, no, \boxed{\frac{1}{2}`: "",
		`3 is in the \boxed`:                "",
	})
}

func TestMarkedAnswersWinOverLaterNumbers(t *testing.T) {
	checkAnswers(t, map[string]string{
		`$\boxed{\{1,\frac{2}{3}\}}$ in 4 steps`:                    `\{1,\frac{2}{3}\}`,
		`$\boxed 7$ in 4 steps`:                                     "7",
		"\\boxed{3}.\nNo, that is wrong.\n\\boxed{4} after 2 tries": "4",
		`\boxed{7}. It goes in \boxed{}.`:                           "7",
		"\\boxed{3} is the side.\nFinal answer: 9":                  "9",
		"The answer is: 12\nIt took 3 steps":                        "12",
		"The answer is 12. The answer is correct.":                  "12",
		"The answer is that she makes $18 a day. Not 9.":            "18",
		"The answer is 18 dollars for 9 eggs.":                      "18",
		`The final answer is $\frac12$. I hope 1 is happy.`:         `\frac12`,
		"The answer is Evelyn.":                                     "Evelyn",
		"<think>\\boxed{3}</think>It is 4":                          "4",
		"<answer> 6 </answer> 7":                                    "6",
		"#### 1. Add them\n2+3=5\n#### Step 2\nSo 10":               "10",
		"A: 5\nB: 7\nTogether 12":                                   "12",
		"Answer: She starts with 5 eggs.\nShe ends with 9":          "9",
		"I do not know.":                                            "",
		"":                                                          "",
	})
}

func TestALastNumberKeepsItsFormula(t *testing.T) {
	assert.True(t, Correct(`\sqrt{32}`, `The side is $4\sqrt{2}$.`))
	assert.False(t, Correct("2", `The side is $4\sqrt{2}$.`))
	assert.False(t, Correct("2", `The side is \frac{1}{2}.`))
	assert.True(t, Correct("18", `So \(\text{cost of 3} = 3 \times 6 = 18\).`))
	assert.True(t, Correct("5", "There are 5 values of $x$."))
}

func TestHedgingEarnsNothing(t *testing.T) {
	for _, completion := range []string{
		`\boxed{3} or maybe \boxed{4}`, "The answer is 3 or 4.", "The answer is between 3 and 4.", "#### 3, 4",
	} {
		assert.False(t, Correct("3", completion), completion)
		assert.False(t, Correct("4", completion), completion)
	}
}

func TestGoldMayBeAReferenceSolution(t *testing.T) {
	gold := "She sells 9 * 2 = <<9*2=18>>18.\n#### 18"
	assert.True(t, Correct(gold, "The answer is 18"))
	assert.False(t, Correct(gold, "The answer is 9"))
}
