package data

import (
	"cmp"
	"fmt"
	"strings"
)

// promptLikeColumns would change a prompt in another trainer.
var promptLikeColumns = []string{"context", "passage", "story", "table", "body", "options", "choices", "system", "system_prompt", "image", "images", "input"}

// unreadColumn warns of a column that seems to matter and has no effect, or gives "".
func unreadColumn(row Row) string {
	if _, areSchemas := countTools(row); !areSchemas {
		return `"tools" is not a list of JSON schemas, so it is not given to the chat template`
	}
	if label := strings.Trim(string(row.raw("label")), `"`); (label == "0" || label == "1") && row.Has("completion") && row.firstOf("correct", "answer", "labels") == "" {
		return `"label" is a number, and is not read; if it says whether the completion is right, write it as true or false`
	}
	if row.firstOf("supporting_facts", "instruction", "labels") != "" || wasSampledHere(row) {
		return ""
	}
	const notInPrompt = "%q is not part of the prompt here; if the model needs it, put its text in the question"
	if o := readOptions(row); o.texts != nil {
		if prompt, err := parsePromptColumn(row, true); err == nil && !o.listedIn(prompt.String()) {
			return fmt.Sprintf(notInPrompt, o.column)
		}
		if _, known := o.answer(row); !known && row.Has("answer") {
			return `the answer is not plainly one of the options, so it is compared as it is; make it the option's letter`
		}
		return ""
	}
	if column := absentFromPrompt(row); column != "" {
		return fmt.Sprintf(notInPrompt, column)
	}
	return ""
}

func absentFromPrompt(row Row) (column string) {
	if row.firstOf(promptLikeColumns...) == "" {
		return ""
	}
	prompt := string(row.raw(cmp.Or(row.firstOf(promptColumns...), "messages")))
	for _, name := range promptLikeColumns {
		var text string
		isText := row.Get(name, &text) == nil && strings.TrimSpace(text) != ""
		if isText && prompt != "" && !strings.Contains(prompt, strings.Trim(string(row.raw(name)), `" `)) {
			return name
		}
		if value := row.raw(name); strings.HasPrefix(name, "image") && len(value) > len("[]") {
			return name
		}
	}
	return ""
}
