package data

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Pair is a prompt with a better and a worse response.
type Pair struct {
	Row              Row
	Prompt           Prompt
	Chosen, Rejected Response
	// One reward a step, or nil where the row has none.
	ChosenRewards, RejectedRewards []float64
}

// ParsePair reads "chosen" and "rejected", each with optional "…_steps", "…_step_rewards" and
// "…_finish_reason". Without a prompt column, the prompt is what the two sides start with.
// In a Step-DPO row both sides continue "initial_reason_steps" or "prefix", and neither is finished.
func ParsePair(row Row) (Pair, error) {
	chosen, err := parseReply(row, "chosen")
	if err != nil {
		return Pair{}, err
	}
	rejected, err := parseReply(row, "rejected")
	if err != nil {
		return Pair{}, err
	}
	pair := Pair{Row: row}
	switch {
	case chosen.chat != rejected.chat:
		err = row.Errorf(`one of "chosen" and "rejected" is a string and the other is messages; give both the same form`)
	case !slices.Equal(chosen.context, rejected.context):
		err = row.Errorf(`"chosen" and "rejected" differ before their last turn; cut both after the first turn that differs`)
	case !chosen.chat && !slices.ContainsFunc(promptColumns, row.lists):
		pair.Prompt.Text = sharedOpening(chosen.text, rejected.text)
		chosen.text = chosen.text[len(pair.Prompt.Text):]
		rejected.text = rejected.text[len(pair.Prompt.Text):]
		if pair.Prompt.Text == "" {
			err = row.missing(promptColumns...)
		}
	default:
		pair.Prompt, err = promptBefore(row, chosen.context, false)
	}
	if err != nil {
		return Pair{}, err
	}
	pair.Chosen, pair.ChosenRewards, err = parseSide(row, "chosen", chosen)
	if err != nil {
		return Pair{}, err
	}
	pair.Rejected, pair.RejectedRewards, err = parseSide(row, "rejected", rejected)
	if err != nil {
		return Pair{}, err
	}
	return pair, nil
}

func stepPrefixColumn(row Row) string { return row.firstOf("initial_reason_steps", "prefix") }

func parseSide(row Row, side string, found reply) (response Response, rewards []float64, err error) {
	if err := found.readSteps(row, side, side+"_steps"); err != nil {
		return Response{}, nil, err
	}
	finished, err := parseFinished(row, side+"_finish_reason")
	if err != nil {
		return Response{}, nil, err
	}
	prefixColumn := stepPrefixColumn(row)
	response = found.response(finished && prefixColumn == "")
	if prefixColumn != "" {
		if err := row.GetAs(prefixColumn, &response.Prefix, "a string"); err != nil {
			return Response{}, nil, err
		}
	}
	if name := side + "_step_rewards"; row.Has(name) {
		rewards, err = parseStepValues(row, name, strconv.Quote(side), len(response.Steps), false)
	}
	return response, rewards, err
}

// sharedOpening returns the common prefix of two texts, in whole characters. A last space is left to
// the responses, because tokenizers join it to their first word.
func sharedOpening(a, b string) string {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	for length > 0 && length < len(a) && !utf8.RuneStart(a[length]) {
		length--
	}
	return strings.TrimSuffix(a[:length], " ")
}
