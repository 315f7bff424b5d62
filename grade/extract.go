package grade

import (
	"regexp"
	"strings"

	"fullstep/internal/boxed"
)

const (
	window      = 1 << 16 // only this many bytes at the end of a completion are read
	mostRetries = 8       // places of each kind that are tried, which bounds the work
)

// How a completion gives its answer.
const (
	byTags      = "answer tags"
	byBox       = "the last box"
	byHashes    = "a line after ####"
	byStatement = "a statement of the answer"
	byLabel     = "a last line that starts with A:"
	byChoice    = "an option's letter on the last line"
	byLastValue = "the last number or formula, or the one in bold"
)

// Extract finds a completion's final answer. It prefers a marked one (\boxed{x}, <answer>x</answer>,
// "Final Answer: x", "#### x", "The answer is: x", "A: x") and otherwise takes the last number,
// with the formula that it is part of. What follows a question that the model invented is ignored.
// A last box or a thought that is never closed gives no answer, for the completion was truncated inside it.
// A value that its words negate, hedge or change comes as that phrase, in quotes.
func Extract(completion string) (answer string, ok bool) {
	answer, _ = extract(completion)
	return answer, answer != ""
}

func extract(completion string) (answer, foundBy string) {
	if lastIndex(completion, "<think>") > lastIndex(completion, "</think>") {
		return "", "a thought that is never closed"
	}
	text := plain(tail(completion))
	if _, after, found := cutLast(text, "</think>"); found && strings.TrimSpace(after) != "" {
		text = after
	}
	return markedOrLast(beforeNewQuestion(text))
}

func markedOrLast(text string) (answer, foundBy string) {
	if answer, foundBy = markedAnswer(text); foundBy != "" {
		return answer, foundBy
	}
	if answer = lastNumber(text); answer == "" {
		return "", "no marked answer and no number"
	}
	return answer, byLastValue
}

func tail(text string) string { return text[max(0, len(text)-window):] }

// lastIndex is strings.LastIndex, which is ten times slower than Contains at finding nothing.
func lastIndex(text, part string) int {
	if !strings.Contains(text, part) {
		return -1
	}
	return strings.LastIndex(text, part)
}

func cutLast(text, separator string) (before, after string, found bool) {
	index := lastIndex(text, separator)
	if index < 0 {
		return text, "", false
	}
	return text[:index], text[index+len(separator):], true
}

// markedAnswer returns the answer that the text marks as such, or "" for foundBy. It may be found and yet be empty.
func markedAnswer(text string) (answer, foundBy string) {
	if _, after, ok := cutLast(text, "<answer>"); ok {
		if inner, _, closed := strings.Cut(after, "</answer>"); closed {
			return taggedAnswer(strings.TrimSpace(inner)), byTags
		}
	}
	if box := lastBoxes(text); box.end > 0 {
		// A box around a result along the way yields to an explicit final answer after it.
		if later, final := lastStatement(text[box.end:]); final && hasDigit(later) {
			return later, byStatement
		}
		if box.text == "" {
			return "", "a box that is never closed"
		}
		return aroundBox.read(text, box), byBox
	}
	if answer = hashedAnswer(text); answer != "" {
		return answer, byHashes
	}
	if answer, _ = lastStatement(text); answer != "" {
		return answer, byStatement
	}
	if answer = labelledLastLine(text); answer != "" {
		return answer, byLabel
	}
	if answer = choiceOnLastLine(text); answer != "" {
		return answer, byChoice
	}
	return "", ""
}

// taggedAnswer reads several sentences as a solution, and one as a statement.
func taggedAnswer(text string) string {
	if lastBoxes(text).end == 0 && (len(firstSentence(text)) >= len(text)-1 || isValue(text)) {
		return statedValue(text)
	}
	answer, _ := markedOrLast(text)
	return answer
}

var (
	questionLabel = regexp.MustCompile(`(?i)^(?:\[question\]|(?:new |next )?(?:q|question|problem|exercise|user|human)( ?\d+)?\**:)`)
	wordProblem   = regexp.MustCompile(`(?:^|[.,] )(?:[Hh]ow (?:many|much|long|far|old)|[Ww]hat (?:is|was|are|will))\b[^.?]*\?`)
	secondThought = regexp.MustCompile(`(?i)^(?:wait|but|hmm|hold on|actually|let|so|now)\b`)
)

// beforeNewQuestion cuts the text where, having answered, a model goes on to pose another problem.
func beforeNewQuestion(text string) string {
	start, retries := 0, 0
	for line := range strings.Lines(text) {
		before := text[:start]
		start += len(line)
		line = strings.TrimLeft(line, " \t*#")
		if before == "" || len(line) > 1000 && !strings.Contains(line[:24], ":") || !strings.ContainsAny(line, ":?]") {
			continue
		}
		label := questionLabel.FindStringSubmatch(line[:min(len(line), 24)])
		if label == nil && (len(line) > 1000 || !strings.Contains(line, "?") || !wordProblem.MatchString(line) || secondThought.MatchString(line)) {
			continue
		}
		retries++
		if retries > mostRetries {
			break
		}
		// Numbered and unlabelled questions may be steps, so they count only after a marked answer.
		if _, foundBy := markedAnswer(before); foundBy != "" || label != nil && label[1] == "" && hasDigit(before) {
			return before
		}
	}
	return text
}

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

func lastBoxes(text string) span {
	boxes := boxed.Last(text, sameNumber)
	return span{boxes.Start, boxes.End, boxes.Content}
}

func sameNumber(a, b string) bool { return len(a)+len(b) < 60 && Equal(a, b) }
