package grade

import (
	"regexp"
	"slices"
	"strings"
)

// Answers in words are graded as SQuAD and HotpotQA grade them.

var (
	punctuation = regexp.MustCompile(`[[:punct:]]`)
	letters     = regexp.MustCompile(`[\pL\pN]+`)
)

// Words normalises a text: lower case, without ASCII punctuation and without "a", "an" and "the".
func Words(text string) []string {
	text = punctuation.ReplaceAllString(strings.ToLower(text), "")
	text = letters.ReplaceAllStringFunc(text, func(word string) string {
		if word == "a" || word == "an" || word == "the" {
			return " "
		}
		return word
	})
	return strings.Fields(text)
}

// ExactMatch reports whether the answer has the words of any gold one. An empty answer matches nothing.
func ExactMatch(answer string, golds ...string) bool {
	return answer != "" && slices.ContainsFunc(golds, func(gold string) bool { return slices.Equal(Words(gold), Words(answer)) })
}

// F1 is the best word-level F1 against any gold answer. "yes" and "no" get no partial credit.
func F1(answer string, golds ...string) (best float64) {
	if ExactMatch(answer, golds...) {
		return 1
	}
	isYesOrNo := func(words []string) bool {
		return len(words) == 1 && slices.Contains([]string{"yes", "no", "noanswer"}, words[0])
	}
	given := Words(answer)
	for _, gold := range golds {
		wanted := Words(gold)
		unmatched := map[string]int{}
		for _, word := range wanted {
			unmatched[word]++
		}
		common := 0
		for _, word := range given {
			if unmatched[word] > 0 {
				unmatched[word]--
				common++
			}
		}
		if common > 0 && !isYesOrNo(given) && !isYesOrNo(wanted) {
			best = max(best, 2*float64(common)/float64(len(given)+len(wanted)))
		}
	}
	return best
}

// Mentions reports whether a text has a phrase's words in a row.
func Mentions(text, phrase string) bool {
	words := strings.Join(Words(phrase), " ")
	return words != "" && strings.Contains(" "+strings.Join(Words(text), " ")+" ", " "+words+" ")
}
