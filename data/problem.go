package data

import (
	"regexp"
	"strings"
	"unicode"
)

// Problem is a prompt with its final answer.
type Problem struct {
	Row    Row
	Prompt Prompt
	Answer string // "" where the row leaves it empty or null
	Worked string // the reference solution, which ends in "The answer is: …", or "" where the row has none
}

const answerLead = "The answer is:"

var (
	// GSM8K ends a solution with "#### 72" and notes its sums as <<48/2=24>>.
	markedAnswer   = regexp.MustCompile(`(?:^|\s)####([^\n]*)\s*$`)
	calculatorNote = regexp.MustCompile(`<<[^<>\n]*>>`)
)

// ParseProblem reads "prompt", "question" or "problem", and "answer".
// A reference solution comes from an answer in GSM8K's form, or else from "solution".
func ParseProblem(row Row) (Problem, error) {
	prompt, err := parsePrompt(row, true)
	if err != nil {
		return Problem{}, err
	}
	answer, reference, err := parseAnswerColumn(row)
	if err != nil {
		return Problem{}, err
	}
	if reference == "" && row.Has("solution") {
		if err := row.GetAs("solution", &reference, "a string, or rename the column"); err != nil {
			return Problem{}, err
		}
		reference, _, _ = cutMarkedAnswer(reference)
	}
	problem := Problem{Row: row, Prompt: prompt, Answer: answer}
	reference = strings.TrimSpace(reference)
	if reference != "" && answer != "" {
		problem.Worked = reference
		lastLine := reference[strings.LastIndexByte(reference, '\n')+1:]
		if !strings.HasPrefix(lastLine, answerLead) {
			problem.Worked += "\n" + answerLead + " " + answer
		}
	}
	return problem, nil
}

// ParseQuestion is ParseProblem for a row that need not have an "answer".
func ParseQuestion(row Row) (Problem, error) {
	if row.lists("answer") {
		return ParseProblem(row)
	}
	prompt, err := parsePrompt(row, true)
	return Problem{Row: row, Prompt: prompt}, err
}

// ParseAnswer reads the final answer alone. It is "" where "answer" is empty or null.
func ParseAnswer(row Row) (string, error) {
	answer, _, err := parseAnswerColumn(row)
	return answer, err
}

func parseAnswerColumn(row Row) (answer, reference string, err error) {
	value := row.raw("answer")
	switch {
	case !row.lists("answer"):
		return "", "", row.missing("answer")
	case value == nil:
		return "", "", nil
	case value[0] == '-' || unicode.IsDigit(rune(value[0])):
		// As written: a float would round a long integer.
		return string(value), "", nil
	}
	var text string
	if err := row.GetAs("answer", &text, "a string or a number"); err != nil {
		return "", "", err
	}
	if reference, answer, found := cutMarkedAnswer(text); found {
		return answer, reference, nil
	}
	return strings.TrimSpace(text), "", nil
}

// cutMarkedAnswer cuts a text in GSM8K's form at its "####", and drops the calculator's notes.
func cutMarkedAnswer(text string) (reference, answer string, found bool) {
	if !strings.Contains(text, "####") {
		return text, "", false
	}
	match := markedAnswer.FindStringSubmatchIndex(text)
	if match == nil {
		return text, "", false
	}
	reference = calculatorNote.ReplaceAllString(text[:match[0]], "")
	answer = strings.TrimSpace(text[match[2]:match[3]])
	return reference, answer, true
}
