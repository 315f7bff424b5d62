package data

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fullstep/internal/boxed"
)

// The layouts of problems that people train on.

// withAnswer finds the gold answer of a problem that has no "answer": verl's and DAPO's, OlympiadBench's, ARC's, AQuA's,
// or the box of MATH's and NuminaMath's "solution".
func withAnswer(row Row) Row {
	if row.lists("answer") {
		return row
	}
	var text string
	var answer json.RawMessage
	switch {
	case row.nested("reward_model.ground_truth") != nil:
		answer = row.nested("reward_model.ground_truth")
	case row.nested("final_answer.0") != nil: // as a string it is a model's answer, which solve wrote
		answer = row.raw("final_answer")
	case row.Has("answerKey"):
		answer = row.raw("answerKey")
	case row.Has("options") && row.Get("correct", &text) == nil:
		return row.renamed("correct", "answer")
	case row.Get("solution", &text) == nil && row.firstOf("completion", "completions", "chosen") == "":
		if content := boxedAnswer(text); content != "" { // or else it is null, and a proof among problems is left out and counted
			answer, _ = marshal(content) // a string cannot fail
		}
	default:
		return row
	}
	row.foundAnswer = true
	return row.With("answer", answer)
}

func boxedAnswer(solution string) string {
	return boxed.Last(solution, func(a, b string) bool { return a == b }).Content
}

// withBody puts ASDiv's "body" before the question, unless it is there already.
func withBody(row Row) Row {
	var body, question string
	if row.Get("body", &body) != nil || row.Get("question", &question) != nil || strings.Contains(question, strings.TrimSpace(body)) {
		return row
	}
	return row.With("question", strings.TrimSpace(body)+" "+question)
}

// ownLabel is the "A)" or "(A)" that some data sets start each option with.
var ownLabel = regexp.MustCompile(`^\(?([A-Z])[).:] ?`)

// withOptions lists a multiple-choice problem's options under its question, and makes its answer their letter.
func withOptions(row Row) (Row, error) {
	column, prompt := row.firstOf("options", "choices"), row.firstOf(promptColumns...)
	var question string
	if column == "" || row.Get(prompt, &question) != nil {
		return row, nil
	}
	options, labels := readOptions(row, column)
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if len(options) < 2 || len(options) > len(letters) {
		return row, nil
	}
	var lines strings.Builder
	for i, option := range options {
		fmt.Fprintf(&lines, "\n%c. %s", letters[i], option)
	}
	if listsOptions(question, options) {
		return row, nil
	}
	row = row.With(prompt, question+lines.String())
	if !row.Has("answer") {
		return row, nil
	}

	answer, err := ParseAnswer(row)
	if err != nil {
		return row, err
	}
	index, notIndex := strconv.Atoi(string(row.raw("answer")))
	switch letter := strings.Trim(answer, "(). "); {
	case slices.Contains(labels, answer):
		index = slices.Index(labels, answer)
	case len(letter) == 1 && strings.Contains(letters[:len(options)], letter):
		index = strings.Index(letters, letter)
	case slices.Contains(options, answer) && (notIndex != nil || column == "options" || index >= len(options)): // MMLU's number is an index
		index = slices.Index(options, answer)
	case notIndex != nil || index < 0 || index >= len(options):
		return row, row.Errorf(`the answer %q is none of the %d %q; make it an option's letter, its text, or its index from 0 as a number`, excerpt(answer), len(options), column)
	}
	if answer != letters[index:index+1] {
		row = row.With("original_answer", row.raw("answer")).With("answer", letters[index:index+1])
	}
	return row, nil
}

// readOptions takes a list, or ARC's object of "text" and "label". It gives nil for anything else.
func readOptions(row Row, column string) (options, labels []string) {
	var labelled struct{ Text, Label []string }
	if row.Get(column, &labelled) == nil {
		return labelled.Text, labelled.Label[:min(len(labelled.Label), len(labelled.Text))]
	}
	var written []json.RawMessage
	if row.Get(column, &written) != nil {
		return nil, nil
	}
	for i, value := range written {
		option, isText := scalarText(value)
		if !isText {
			return nil, nil
		}
		if label := ownLabel.FindStringSubmatch(option); label != nil && int(label[1][0]-'A') == i {
			option = option[len(label[0]):]
		}
		options = append(options, strings.TrimSpace(option))
	}
	return options, nil
}

// listsOptions reports whether the question has each option after its letter.
func listsOptions(question string, options []string) bool {
	compact := strings.NewReplacer(" ", "", ")", ".", ":", ".")
	question = compact.Replace(question)
	for i, option := range options {
		if !strings.Contains(question, fmt.Sprintf("%c.%s", 'A'+i, compact.Replace(option))) {
			return false
		}
	}
	return true
}

// withVerdictOfLabel reads the "label" of TRL's unpaired rows as "correct".
func withVerdictOfLabel(row Row) Row {
	isFalse := slices.Contains([]string{"false", `"false"`}, strings.ToLower(string(row.raw("label"))))
	isTrue := slices.Contains([]string{"true", `"true"`}, strings.ToLower(string(row.raw("label"))))
	if row.lists("correct") || row.firstOf("completion", "messages") == "" || !isFalse && !isTrue {
		return row
	}
	return row.With("correct", isTrue)
}

// unreadColumns would change a prompt in another trainer, and here do not.
var unreadColumns = []string{"context", "passage", "story", "table", "options", "choices", "system", "system_prompt", "image", "images", "input"}

// unreadColumn names a column of text that seems to belong in the row's prompt and is not there, or gives "".
func unreadColumn(row Row) string {
	if row.firstOf(unreadColumns...) == "" || row.firstOf("problem_id", "supporting_facts", "instruction", "labels") != "" {
		return ""
	}
	prompt := string(row.raw(cmp.Or(row.firstOf(promptColumns...), "messages")))
	for _, name := range unreadColumns {
		var text string
		isText := row.Get(name, &text) == nil && strings.TrimSpace(text) != ""
		if isText && prompt != "" && !strings.Contains(prompt, strings.Trim(string(row.raw(name)), `" `)) {
			return name
		}
		if value := row.raw(name); strings.HasPrefix(name, "image") && value != nil && len(value) > len("[]") {
			return name
		}
	}
	return ""
}
