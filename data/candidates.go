package data

// candidateColumns are the names under which other tools list a problem's samples.
var candidateColumns = []string{"candidates", "responses", "generations", "samples", "completion", "completions"}

// ParseCandidates reads the solutions in a row: a list of them, or else the row's one solution.
// It also names the list's column, or gives "" for none. Beside "labels" or "step_rewards",
// "completions" is one solution's steps, as it is everywhere else.
func ParseCandidates(row Row) (responses []Response, listColumn string, err error) {
	for _, name := range candidateColumns {
		value := row.raw(name)
		isSteps := name == "completions" && row.firstOf("completion", "messages", "labels", "step_rewards") != ""
		if value == nil || value[0] != '[' || isSteps || name == "completion" && value[1] == '{' {
			continue
		}
		var texts []*string
		if err := row.getAs(name, &texts, "a list of strings, each a whole solution"); err != nil {
			return nil, "", err
		}
		for i, text := range texts {
			if text == nil {
				return nil, "", row.Errorf("solution %d of %q is null; remove it", i+1, name)
			}
			responses = append(responses, reply{text: *text, steps: SplitSteps(*text)}.response(true))
		}
		return responses, name, nil
	}
	if row.firstOf("completion", "messages", "completions") == "" {
		return nil, "", row.missing("completion", "candidates")
	}
	response, err := ParseResponse(row)
	return []Response{response}, "", err
}
