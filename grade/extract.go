package grade

import (
	"regexp"
	"strings"
)

const (
	window      = 1 << 16 // only this many bytes at the end of a completion are read
	mostRetries = 8       // places of each kind that are tried, which bounds the work
)

// Extract finds a completion's final answer. It prefers a marked one (\boxed{x}, <answer>x</answer>,
// "Final Answer: x", "#### x", "The answer is: x", "A: x") and otherwise takes the last number,
// with the formula that it is part of. What follows a question that the model invented is ignored.
// A last box that is never closed gives no answer, for the completion was truncated inside it.
func Extract(completion string) (answer string, ok bool) {
	text := tail(completion)
	if _, after, found := cutLast(text, "</think>"); found && strings.TrimSpace(after) != "" {
		text = after
	}
	text = beforeNewQuestion(text)
	answer, found := markedAnswer(text)
	if !found {
		answer = lastNumber(text)
	}
	return answer, answer != ""
}

func tail(text string) string { return text[max(0, len(text)-window):] }

func cutLast(text, separator string) (before, after string, found bool) {
	index := strings.LastIndex(text, separator)
	if index < 0 {
		return text, "", false
	}
	return text[:index], text[index+len(separator):], true
}

// markedAnswer returns the answer that the text marks as such. It may be found and yet be empty.
func markedAnswer(text string) (answer string, found bool) {
	if _, after, ok := cutLast(text, "<answer>"); ok {
		if inner, _, closed := strings.Cut(after, "</answer>"); closed {
			if boxed, end := lastBoxes(inner); end > 0 {
				return boxed, true
			}
			return statedValue(inner), true
		}
	}
	if boxed, end := lastBoxes(text); end > 0 {
		// A box around a result along the way yields to an explicit final answer after it.
		if later, final := lastStatement(text[end:]); final && hasDigit(later) {
			return later, true
		}
		return boxed, true
	}
	answer = hashedAnswer(text)
	if answer == "" {
		answer, _ = lastStatement(text)
	}
	if answer == "" {
		answer = labelledLastLine(text)
	}
	return answer, answer != ""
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
		if _, answered := markedAnswer(before); answered || label != nil && label[1] == "" && hasDigit(before) {
			return before
		}
	}
	return text
}

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }
