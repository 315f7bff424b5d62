package data

import "encoding/json"

// candidateColumns are the names under which other tools list a problem's samples.
var candidateColumns = []string{"candidates", "responses", "generations", "samples", "completion", "completions"}

// parallelLists hold one value for each of those samples, which goes into a column of its row.
var parallelLists = []struct{ list, column string }{
	{"finish_reason", "finish_reason"},
	{"finish_reasons", "finish_reason"},
	{"step_rewards", "step_rewards"},
	{"rewards_list", "step_rewards"},
	{"pred_score", "step_rewards"},
	{"completion_tokens", "completion_tokens"},
}

// ListsCandidates names the column in which a row lists several solutions, or is "" if it holds one.
// Beside one solution's text, labels or rewards, "completions" is its steps, as it is everywhere else.
func ListsCandidates(row Row) string {
	rewards := row.raw("step_rewards")
	hasOwnSteps := row.firstOf("completion", "messages", "labels") != "" || len(rewards) > 1 && rewards[1] != '['
	for _, name := range candidateColumns {
		value := row.raw(name)
		isList := value != nil && value[0] == '[' && (name != "completion" || value[1] != '{')
		if isList && (name != "completions" || !hasOwnSteps) {
			return name
		}
	}
	return ""
}

// Candidates gives a row for each solution that a row holds.
func Candidates(row Row) (rows []Row, err error) {
	name := ListsCandidates(row)
	if name == "" && row.firstOf("completion", "messages", "completions") == "" {
		return nil, row.missing("completion", "candidates")
	}
	if name == "" {
		return []Row{row}, nil
	}
	var texts []*string
	if err := row.GetAs(name, &texts, "a list of strings, each a whole solution"); err != nil {
		return nil, err
	}
	for i, text := range texts {
		if text == nil {
			return nil, row.Errorf("solution %d of %q is null; remove it", i+1, name)
		}
		rows = append(rows, row.Without(name, "completions").With("completion", text))
	}
	for _, parallel := range parallelLists {
		var values []json.RawMessage
		if json.Unmarshal(row.raw(parallel.list), &values) != nil {
			continue // absent, or one value for them all
		}
		if len(values) != len(rows) {
			return nil, row.Errorf("%q has %d values but %q has %d solutions; give one for each", parallel.list, len(values), name, len(rows))
		}
		for i, value := range values {
			rows[i] = rows[i].Without(parallel.list).With(parallel.column, value)
		}
	}
	for i, row := range rows {
		// One score is an outcome model's, so its solution is one step.
		var score float64
		if rewards := onlyElement(row.raw("step_rewards")); rewards != nil && json.Unmarshal(rewards, &score) == nil {
			rows[i] = row.With("completions", texts[i:i+1]).With("step_rewards", []json.RawMessage{rewards})
		}
	}
	return rows, nil
}
