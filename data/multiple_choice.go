package data

import (
	"encoding/json"
	"fmt"
	"fullstep/internal/stored"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const optionLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// options are a multiple-choice problem's, in order.
type options struct {
	column string
	texts  []string
	labels []string // the data set's own, if it has any
}

// withOptions lists a multiple-choice problem's options under its question, and has its answer name their letter.
func withOptions(row Row) Row {
	o := readOptions(row)
	prompt := row.firstOf(promptColumns...)
	var question string
	if o.texts == nil || row.Get(prompt, &question) != nil {
		return row
	}
	if !o.listedIn(question) {
		row = row.With(prompt, question+o.lines())
	}
	if answer, known := o.answer(row); known && answer != "" {
		row = row.With(stored.WrittenAnswerColumn, row.raw("answer")).With("answer", answer)
	}
	return row
}

// answer gives the letter for a label or an index, and "(B) Paris" for an option's text, which the grader matches with either.
// It is "" for an answer that can stay as it is.
func (o options) answer(row Row) (answer string, known bool) {
	written, err := ParseAnswer(row)
	if err != nil || written == "" {
		return "", true // an answer's own faults are reported where it is read
	}
	letter := func(index int) string { return optionLetters[index : index+1] }
	withText := func(index int) string { return "(" + letter(index) + ") " + o.texts[index] }
	index, err := strconv.Atoi(written)
	isIndex := err == nil && index >= 0 && index < len(o.texts)
	byText := slices.Index(o.texts, written)
	bare := strings.Trim(written, "(). ")
	for i := range o.texts {
		if bare == letter(i) && !slices.Contains(o.labels, written) || written == withText(i) {
			return "", true
		}
	}
	switch byLabel := slices.Index(o.labels, written); {
	case byLabel >= 0 && written == letter(byLabel):
		return "", true
	case byLabel >= 0:
		return letter(byLabel), true
	case isIndex && o.column == "choices" && row.raw("answer")[0] != '"': // MMLU's number, even if it is also an option
		return letter(index), true
	case isIndex && byText >= 0 && byText != index && o.column == "choices": // a table's cell could be either
		return "", false
	case byText >= 0:
		return withText(byText), true
	case isIndex:
		return letter(index), true
	}
	return "", false
}

// ownLabel is the "A)" or "(A)" that some data sets start each option with.
var ownLabel = regexp.MustCompile(`^\(?([A-Z])[).:] ?`)

// readOptions takes a list, ARC's object of "text" and "label", an object by letter, or columns from "A" on.
// Its texts are nil for anything else.
func readOptions(row Row) options {
	o := options{column: row.firstOf("options", "choices")}
	var written []json.RawMessage
	var labelled struct{ Text, Label []string }
	switch value := row.embeddedJSON(o.column); {
	case o.column == "":
		o.column = "A"
		written = byLetter(row.raw)
	case json.Unmarshal(value, &labelled) == nil && labelled.Text != nil:
		o.texts = labelled.Text
		o.labels = labelled.Label[:min(len(labelled.Label), len(labelled.Text))]
	case json.Unmarshal(value, &written) != nil:
		written = byLetter(func(letter string) json.RawMessage { return member(value, letter) })
	}
	for i, value := range written {
		text, isText := scalarText(value)
		if !isText {
			return options{}
		}
		if label := ownLabel.FindStringSubmatch(text); label != nil && int(label[1][0]-'A') == i {
			text = text[len(label[0]):]
		}
		o.texts = append(o.texts, strings.TrimSpace(text))
	}
	if len(o.texts) < 2 || len(o.texts) > len(optionLetters) || o.column == "A" && len(o.texts) < 4 { // a few such columns may be a problem's numbers
		return options{}
	}
	return o
}

func byLetter(lookUp func(letter string) json.RawMessage) (values []json.RawMessage) {
	for i := range len(optionLetters) {
		value := lookUp(optionLetters[i : i+1])
		if value == nil || string(value) == "null" {
			break
		}
		values = append(values, value)
	}
	return values
}

func (o options) lines() string {
	var lines strings.Builder
	for i, text := range o.texts {
		fmt.Fprintf(&lines, "\n%c. %s", optionLetters[i], text)
	}
	return lines.String()
}

var withoutPunctuation = strings.NewReplacer(" ", "", ")", ".", ":", ".")

// listedIn reports whether the question has each option after its letter.
func (o options) listedIn(question string) bool {
	question = withoutPunctuation.Replace(question)
	for i, text := range o.texts {
		if !strings.Contains(question, fmt.Sprintf("%c.%s", optionLetters[i], withoutPunctuation.Replace(text))) {
			return false
		}
	}
	return true
}
