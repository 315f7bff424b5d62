package data

import (
	"cmp"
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

	Solution string // the same without that line added, which needs no Answer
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
	problem, err := ParseQuestion(row)
	if err == nil && !row.lists("answer") {
		return Problem{}, row.missing("answer")
	}
	return problem, err
}

// ParseQuestion is ParseProblem for a row that need not have an "answer".
func ParseQuestion(row Row) (Problem, error) {
	problem, err := ParseTask(row)
	if err != nil || !row.lists("answer") {
		return problem, err
	}
	_, reference, err := parseAnswerColumn(row)
	if err == nil && reference == "" && row.Has("solution") {
		err = row.GetAs("solution", &reference, "a string, or rename the column")
	}
	if err != nil {
		return Problem{}, err
	}
	return problem, nil
}

// ParseTask is ParseQuestion for rewards of the user's own. Their "answer" and "solution" may be anything,
// such as a list of tests. What is not text is left to them, in the row.
func ParseTask(row Row) (Problem, error) {
	prompt, err := parsePrompt(row, true)
	if err != nil {
		return Problem{}, err
	}
	answer, reference, _ := parseAnswerColumn(row)
	column := "answer"
	if reference == "" {
		column = "solution"
	}
	problem := Problem{Row: row, Prompt: prompt, Answer: answer}
	var written string
	if !row.Has(column) || row.Get(column, &written) != nil {
		return problem, nil
	}
	reference, marked, isMarked := cutMarkedAnswer(written)
	reference = strings.TrimSpace(reference)
	if reference == "" {
		return problem, nil
	}
	problem.Solution = reference
	if isMarked {
		problem.Solution += "\n#### " + marked
	}
	if answer != "" {
		problem.Worked = reference
		lastLine := reference[strings.LastIndexByte(reference, '\n')+1:]
		if !strings.HasPrefix(lastLine, answerLead) {
			problem.Worked += "\n" + answerLead + " " + answer
		}
	}
	return problem, nil
}

// ReferenceSolution is Worked if it is to end in an answer line, and else Solution.
func (p Problem) ReferenceSolution(answerLine bool) string {
	if answerLine {
		return p.Worked
	}
	return cmp.Or(p.Solution, p.Worked) // a caller may have set only that
}

// AsksForAnswerLine reports whether a prompt, in this format, asks for the line that Worked ends in.
func (f Format) AsksForAnswerLine(prompt Prompt) bool {
	asked := prompt.String()
	if prompt.Question != "" {
		asked += f.System + cmp.Or(f.PromptTemplate, DefaultPromptTemplate)
	}
	return strings.Contains(asked, answerLead)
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
