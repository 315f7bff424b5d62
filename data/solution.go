package data

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Response is a model's answer, in steps.
type Response struct {
	Prefix   string   // earlier steps: context that is not trained on
	Steps    []string // rejoin to the exact text; a separator belongs to the step before it
	Finished bool     // it gets the end token
	Chat     bool     // it came as an assistant's message, so the chat template renders and closes it

	ThoughtApart bool // that message had its thought in "reasoning_content", and the template gets it there
}

// Text is the steps rejoined, without the prefix.
func (r Response) Text() string { return strings.Join(r.Steps, "") }

// FinishReason is "stop", or "length" for a truncated response.
func (r Response) FinishReason() string {
	if r.Finished {
		return "stop"
	}
	return "length"
}

// Resplit returns the response with its text cut by a rule.
func (r Response) Resplit(rule StepRule) Response {
	if text := r.Text(); text != "" {
		r.Steps = rule.Split(text)
	}
	return r
}

// Solution is a prompt with one response.
type Solution struct {
	Row      Row
	Prompt   Prompt
	Response Response
}

// ParseSolution reads a prompt and what ParseResponse reads, or a whole conversation in "messages".
func ParseSolution(row Row) (Solution, error) {
	response, context, err := parseCompletion(row)
	if err != nil {
		return Solution{}, err
	}
	isStepwise := row.firstOf("completion", "messages") == "" // TRL's stepwise rows hold a bare problem
	prompt, err := promptBefore(row, context, row.lists("answer") || isStepwise)
	if err != nil {
		return Solution{}, err
	}
	return Solution{Row: row, Prompt: prompt, Response: response}, nil
}

// ParseResponse reads "completion" or the last turn of "messages", its steps from "completions",
// and "finish_reason". An empty finished response has one empty step, to hold the end token.
func ParseResponse(row Row) (Response, error) {
	response, _, err := parseCompletion(row)
	return response, err
}

func parseCompletion(row Row) (response Response, context []Message, err error) {
	name := row.firstOf("completion", "messages", "completions")
	if name == "" {
		return Response{}, nil, row.missing("completion", "completions", "messages")
	}
	finished, err := parseFinished(row, "finish_reason")
	if err != nil {
		return Response{}, nil, err
	}
	if name == "completions" {
		found, err := parseBareSteps(row)
		return found.response(finished), nil, err
	}
	found, err := parseReply(row, name)
	if err != nil {
		return Response{}, nil, err
	}
	err = found.readSteps(row, name, "completions")
	return found.response(finished), found.context, err
}

// reply is a response as one column gives it.
type reply struct {
	text    string
	steps   []string
	chat    bool
	context []Message // the turns before it in the same column

	thoughtApart bool
}

func parseReply(row Row, name string) (reply, error) {
	text, messages, err := parseTextOrMessages(row, name)
	if err != nil || messages == nil {
		return reply{text: text}, err
	}
	last := len(messages) - 1
	if messages[last].Role != roleAssistant {
		return reply{}, row.Errorf("%q ends with a turn of %q; end it with the assistant's", name, messages[last].Role)
	}
	return reply{text: messages[last].Content, chat: true, context: messages[:last], thoughtApart: hasThoughtApart(row, name, last)}, nil
}

func hasThoughtApart(row Row, column string, turn int) bool {
	if !bytes.Contains(row.raw(column), []byte(`"reasoning_content"`)) { // which is quicker than parsing
		return false
	}
	thought, _ := scalarText(row.nested(fmt.Sprint(column, ".", turn, ".reasoning_content")))
	return thought != ""
}

// readSteps takes the steps from their column, or splits the text by rule where there is none.
func (r *reply) readSteps(row Row, textColumn, stepsColumn string) error {
	if !row.Has(stepsColumn) {
		r.steps = SplitSteps(r.text)
		return nil
	}
	if err := row.GetAs(stepsColumn, &r.steps, "a list of strings"); err != nil {
		return err
	}
	if strings.Join(r.steps, "") != r.text {
		return row.Errorf("%q does not rejoin to %q; keep each separator at the end of its step, or remove %[1]q to split by rule", stepsColumn, textColumn)
	}
	return refuseEmptyStep(row, stepsColumn, r.steps)
}

// parseBareSteps reads TRL's stepwise rows, which leave the separators out.
func parseBareSteps(row Row) (reply, error) {
	var steps []string
	if err := row.GetAs("completions", &steps, "a list of strings"); err != nil {
		return reply{}, err
	}
	for i := 0; i < len(steps)-1; i++ {
		if !strings.HasSuffix(steps[i], "\n") {
			steps[i] += "\n"
		}
	}
	return reply{text: strings.Join(steps, ""), steps: steps}, refuseEmptyStep(row, "completions", steps)
}

func refuseEmptyStep(row Row, name string, steps []string) error {
	if i := slices.Index(steps, ""); i >= 0 && len(steps) > 1 {
		return row.Errorf("step %d of %q is empty; remove it", i+1, name)
	}
	return nil
}

func (r reply) response(finished bool) Response {
	response := Response{Finished: finished, Chat: r.chat, ThoughtApart: r.thoughtApart}
	if r.text != "" {
		response.Steps = r.steps
	} else if finished {
		response.Steps = []string{""}
	}
	return response
}

// promptBefore returns the prompt of a reply that came after the turns of context.
func promptBefore(row Row, context []Message, isProblem bool) (Prompt, error) {
	if len(context) == 0 {
		return parsePrompt(row, isProblem)
	}
	// Many sets repeat the question as a string beside the whole conversation. A list of
	// messages that the context does not start with is different: the context continues it.
	if value := row.raw("prompt"); value != nil && value[0] == '[' {
		_, opening, err := parseTextOrMessages(row, "prompt")
		if err != nil {
			return Prompt{}, err
		}
		if !slices.Equal(opening, context[:min(len(opening), len(context))]) {
			return Prompt{}, row.Errorf(`the response has several turns; move all but the last into "prompt"`)
		}
	}
	variables, err := parseVariables(row)
	return Prompt{Messages: context, Variables: variables}, err
}

// EarlierTurns gives a solution for each assistant's turn before the last, if the row is a whole conversation in "messages".
// It leaves out those with "weight": 0, and those that are also in "prompt".
func (s Solution) EarlierTurns() (turns []Solution) {
	untrained := s.untrainedTurns()
	if untrained == nil {
		return nil
	}
	var given []json.RawMessage
	_ = s.Row.Get("prompt", &given) // a string there only repeats the question
	for i, message := range s.Prompt.Messages {
		if message.Role != roleAssistant || i < max(1, len(given)) || untrained[i] {
			continue
		}
		turn := s
		turn.Prompt.Messages = s.Prompt.Messages[:i]
		turn.Response = reply{text: message.Content, steps: SplitSteps(message.Content), chat: true, thoughtApart: hasThoughtApart(s.Row, "messages", i)}.response(true)
		turns = append(turns, turn)
	}
	return turns
}

// Untrained reports whether the response is the last turn of "messages", and has "weight": 0.
func (s Solution) Untrained() bool {
	untrained := s.untrainedTurns()
	return untrained != nil && untrained[len(untrained)-1]
}

// untrainedTurns says which turns have "weight": 0. It is nil unless the row is a whole conversation in "messages".
func (s Solution) untrainedTurns() (untrained []bool) {
	var written []struct{ Weight *float64 }
	if s.Row.Has("completion") || s.Row.Get("messages", &written) != nil || len(written) != len(s.Prompt.Messages)+1 {
		return nil
	}
	for _, turn := range written {
		untrained = append(untrained, turn.Weight != nil && *turn.Weight == 0)
	}
	return untrained
}

func parseFinished(row Row, name string) (bool, error) {
	if !row.Has(name) {
		return true, nil
	}
	var reason string
	err := row.GetAs(name, &reason, `a string, such as "stop" or "length"`)
	reason = strings.ToLower(strings.TrimSpace(reason))
	truncated := reason == "length" || reason == "max_tokens"
	return !truncated, err
}

// ParseLabels reads "labels": one boolean, or one number from 0 to 1, for each step.
// A null marks a step without a label, and gives NaN.
func ParseLabels(row Row, steps int) ([]float64, error) {
	labels, err := parseStepValues(row, "labels", "the completion", steps, true)
	if err != nil {
		return nil, err
	}
	for i, label := range labels {
		if label < 0 || label > 1 {
			return nil, row.Errorf(`value %d of "labels" is %v; use true, false or a number from 0 to 1`, i+1, label)
		}
	}
	return labels, nil
}

// ParseRewards reads "step_rewards": one number for each step. It is nil where the row has none.
func ParseRewards(row Row, steps int) ([]float64, error) {
	if !row.Has("step_rewards") {
		return nil, nil
	}
	return parseStepValues(row, "step_rewards", "the solution", steps, false)
}

// parseStepValues reads a number or boolean for each step of owner. A null is not taken for 0.
func parseStepValues(row Row, name, owner string, steps int, nullable bool) ([]float64, error) {
	var written []json.RawMessage
	if err := row.GetAs(name, &written, "a list with a number for each step"); err != nil {
		return nil, err
	}
	if len(written) != steps {
		return nil, row.Errorf(`%q has %d values but %s has %d steps; run "inspect" to see how it was split`, name, len(written), owner, steps)
	}
	values := make([]float64, steps)
	for i, value := range written {
		switch text := string(value); {
		case text == "true":
			values[i] = 1
		case text == "false":
			values[i] = 0
		case text == "null" && nullable:
			values[i] = math.NaN()
		default:
			number, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return nil, row.Errorf("value %d of %q is %s; make it a number", i+1, name, excerpt(text))
			}
			values[i] = number
		}
	}
	return values, nil
}
