package data

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// The columns that the parsers read, by the type that a table's cell is converted to.
var (
	textColumns = []string{"prompt", "question", "problem", "answer", "solution", "completion", "chosen", "rejected", "first", "second", "prefix",
		"initial_reason_steps", "finish_reason", "instruction", "input", "output", "system", "text", "title", "contents"}
	booleanColumns    = []string{"correct", "first_better", "stand_in"}
	structuredColumns = []string{"messages", "conversations", "completions", "labels", "rationales", "step_rewards", "chosen_steps", "rejected_steps",
		"chosen_step_rewards", "rejected_step_rewards", "candidates", "responses", "rewards", "rewards_list", "answer_aliases", "golden_answers",
		"supporting", "supporting_facts", "completion_tokens", "ref_chosen_logps", "ref_rejected_logps"}
	knownColumns = slices.Concat(textColumns, booleanColumns, structuredColumns)
)

var wordBreaks = strings.NewReplacer(" ", "_", "-", "_")

func plainName(name string) string {
	return wordBreaks.Replace(strings.ToLower(strings.TrimSpace(name)))
}

func (r Row) renamed(from, to string) Row {
	c, _ := r.columns.find(from) // callers have found it
	r.columns = r.columns.replace(from, column{[]byte(to), c.value})
	return r
}

// WithPlainNames reads "Answer" or "Finish reason" as the known column, unless the row has that as well.
func WithPlainNames(row Row) (Row, error) {
	written := row
	for c := range written.columns.all() {
		name := plainName(string(c.name))
		if c.is(name) || !slices.Contains(knownColumns, name) || written.lists(name) {
			continue
		}
		if slices.Contains(promptColumns, name) && written.firstOf(promptColumns...) != "" {
			continue // the row has its prompt under another name
		}
		if row.lists(name) {
			return row, row.Errorf("%q and another column could both be %q; rename one, or pass --columns %[2]s=NAME", c.name, name)
		}
		row = row.renamed(string(c.name), name)
	}
	return row, nil
}

// Mapping gives a user's columns our names. Each entry is OURS=THEIRS.
type Mapping []string

// meaning returns the name under which a file's column is read.
func (m Mapping) meaning(name string) string {
	for _, entry := range m {
		ours, theirs, _ := strings.Cut(entry, "=")
		if theirs == strings.TrimSpace(name) {
			return ours
		}
	}
	return plainName(name)
}

// warnOfUnused warns of entries that are probably misspelled.
func (m Mapping) warnOfUnused(row Row) {
	for _, entry := range m {
		ours, theirs, _ := strings.Cut(entry, "=")
		if _, found := row.mapped(theirs); !found && row.lists(ours) {
			progress.Warnf("%s has no %q for --columns, so its own %q is used", row.Place(), theirs, ours)
		} else if !slices.Contains(knownColumns, ours) {
			progress.Warnf("--columns makes %q, which is not one of the usual columns; check its spelling", ours)
		}
	}
}

// apply keeps any column that would be in the way, as "original_…". A row that has our name and not theirs
// stays as it is, so that one mapping serves all of a command's files.
func (m Mapping) apply(row Row) (Row, error) {
	written := row
	for _, entry := range m {
		ours, theirs, _ := strings.Cut(entry, "=")
		if ours == "" || theirs == "" {
			return row, input.Errorf("--columns %q is not of the form OURS=THEIRS, such as question=body,answer=result", entry)
		}
		value, found := written.mapped(theirs)
		if !found {
			if written.lists(ours) {
				continue
			}
			return row, written.missing(theirs)
		}
		if written.lists(ours) && bytes.Equal(written.raw(ours), value) {
			continue // it was mapped before
		}
		conflicting := []string{ours}
		if slices.Contains(promptColumns, ours) {
			conflicting = promptColumns
		}
		for _, name := range conflicting {
			if row.lists(name) {
				row = row.Without("original_"+name).renamed(name, "original_"+name)
			}
		}
		row = row.With(ours, value)
	}
	return row, nil
}

// mapped is the value of a column, or else of a path within one. It is nil for null.
func (r Row) mapped(name string) (value json.RawMessage, found bool) {
	if r.lists(name) {
		return r.raw(name), true
	}
	value = r.nested(name)
	if string(value) == "null" {
		return nil, true
	}
	return value, value != nil
}

// nested follows a path of keys and indexes, such as "reward_model.ground_truth" or "answers.0". It is nil if there is no such value.
func (r Row) nested(path string) json.RawMessage {
	column, rest, _ := strings.Cut(path, ".")
	value := r.embeddedJSON(column)
	for key := range strings.SplitSeq(rest, ".") {
		value = member(value, key)
	}
	return value
}

// embeddedJSON is a column's value, or the text of a string, since tables and some data sets hold their JSON so.
func (r Row) embeddedJSON(column string) json.RawMessage {
	value := r.raw(column)
	var text string
	if value != nil && value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return json.RawMessage(strings.TrimSpace(text))
	}
	return value
}

func member(value json.RawMessage, key string) json.RawMessage {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	index, err := strconv.Atoi(key)
	switch {
	case len(value) == 0:
	case value[0] == '{' && json.Unmarshal(value, &object) == nil:
		return object[key]
	case value[0] == '[' && json.Unmarshal(value, &list) == nil && err == nil && index >= 0 && index < len(list):
		return list[index]
	}
	return nil
}
