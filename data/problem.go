package data

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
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
	if solution := row.raw("solution"); err == nil && reference == "" && solution != nil && json.Unmarshal(firstElement(solution), &reference) != nil {
		err = row.wrongType("solution", "a string, or rename the column")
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
	answer, written, _ := parseAnswerColumn(row)
	if written == "" {
		written, _ = scalarText(firstElement(row.raw("solution")))
	}
	problem := Problem{Row: row, Prompt: prompt, Answer: answer}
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

// noAnswer is what NuminaMath has for a problem without one.
var noAnswer = []string{"proof", "notfound"}

// parseAnswerColumn also gives the column's text, if that is a whole reference solution.
func parseAnswerColumn(row Row) (answer, solution string, err error) {
	if !row.lists("answer") {
		return "", "", row.missing("answer")
	}
	value := onlyElement(row.raw("answer"))
	if value == nil {
		return "", "", nil
	}
	text, isText := scalarText(value)
	if !isText {
		return "", "", row.wrongType("answer", "a string or a number")
	}
	if reference, answer, found := cutMarkedAnswer(text); found {
		if strings.TrimSpace(reference) == "" {
			return answer, "", nil
		}
		return answer, text, nil
	}
	text = strings.TrimSpace(text)
	if answer := boxedAnswer(text); answer != "" && prose.MatchString(text) {
		return answer, text, nil
	}
	if slices.Contains(noAnswer, strings.ToLower(text)) && row.firstOf("solution", "question_type") != "" {
		return "", "", nil
	}
	return text, "", nil
}

// prose is two words in a row, outside LaTeX's commands.
var prose = regexp.MustCompile(`(?:^|\s)\pL{2,} \pL{2,}|\p{Han}{2}`)

// onlyElement takes the value out of a list of one, as OlympiadBench has them. Any other value stays.
func onlyElement(value json.RawMessage) json.RawMessage {
	var list []json.RawMessage
	if len(value) > 0 && value[0] == '[' && json.Unmarshal(value, &list) == nil && len(list) == 1 {
		return list[0]
	}
	return value
}

// firstElement takes the first of a list, such as OlympiadBench's several solutions. Any other value stays.
func firstElement(value json.RawMessage) json.RawMessage {
	if first := member(value, "0"); first != nil && value[0] == '[' {
		return first
	}
	return value
}

// scalarText reads a string, or a number as it is written, since a float would round a long integer.
func scalarText(value json.RawMessage) (text string, isScalar bool) {
	if len(value) > 0 && (value[0] == '-' || unicode.IsDigit(rune(value[0]))) {
		return string(value), true
	}
	err := json.Unmarshal(value, &text)
	return text, err == nil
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
