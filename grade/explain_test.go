package grade

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEachKindOfWordingGetsItsVerdict(t *testing.T) {
	text, err := os.ReadFile("testdata/verdicts.jsonl")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var row struct {
			Kind, Answer, Completion string
			Expected                 bool
		}
		require.NoError(t, json.Unmarshal([]byte(line), &row))
		e := Explain(row.Answer, row.Completion)
		assert.Equal(t, row.Expected, e.Correct, "%s: %q gave %+v", row.Kind, row.Completion, e)
	}
}

func TestAnExplanationSaysWhatWasReadAndWhy(t *testing.T) {
	assert.Equal(t, Explanation{"1/2", "0.5", byBox, "they are compared by value", true}, Explain("Halve it.\n#### 1/2", `So \boxed{0.5}`))
	assert.Equal(t, Explanation{"12", `"not 12"`, byLastValue, "the words around the value negate, hedge, bound or change it", false}, Explain("12", "It is not 12."))
}

// Each of these gives an answer in one of the ways that models do.
var (
	frames = []string{`So $\boxed{%s}$.`, "The answer is %s.", "**Final Answer:** %s", "#### %s", "<answer>%s</answer>", "That makes it %s.", "That makes it **%s**.",
		"<think>Is it 7?</think>\nIt is %s", `{"answer": "%s"}`, "答案是%s。"}
	changes = []string{"-%s", "–%s", "negative %s", "not %s", "anything but %s", "more than %s", "%s or 100001", "100001 or %s", "%s squared", "%s and a half", "half of %s"}
)

func TestNoChangedSignDigitOrNegationIsAccepted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := rapid.IntRange(2, 99999).Draw(t, "whole")
		gold := fmt.Sprintf(rapid.SampledFrom([]string{"%d", "%d.25", "%d/100003"}).Draw(t, "form"), whole)
		digits := []byte(gold)
		at := rapid.IntRange(0, len(fmt.Sprint(whole))-1).Draw(t, "digit")
		digits[at] = '0' + (digits[at]-'0'+byte(rapid.IntRange(1, 9).Draw(t, "shift")))%10

		for _, frame := range frames {
			require.True(t, Correct(gold, fmt.Sprintf(frame, gold)), frame)
			require.False(t, Correct(gold, fmt.Sprintf(frame, digits)), frame)
			for _, change := range changes {
				completion := fmt.Sprintf(frame, fmt.Sprintf(change, gold))
				require.False(t, Correct(gold, completion), completion)
			}
		}
	})
}

func TestNoChangedOrderIsAccepted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := rapid.IntRange(1, 28).Draw(t, "a")
		b := a + rapid.IntRange(1, 28).Draw(t, "difference")
		for _, form := range []string{"$(%d, %d)$", "$[%d, %d)$", "%d:%d", "%d/%d", "2024-%02d-%02d", "%d/%d/2024", "555-%d-%d", "$x = %d, y = %d$"} {
			gold := fmt.Sprintf(form, a, b)
			for _, frame := range frames[1:] {
				require.True(t, Correct(gold, fmt.Sprintf(frame, gold)), "%s in %s", gold, frame)
				require.False(t, Correct(gold, fmt.Sprintf(frame, fmt.Sprintf(form, b, a))), "%s in %s", gold, frame)
			}
		}
	})
}
