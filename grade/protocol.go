package grade

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"fullstep/data"
	"fullstep/internal/stored"
)

// protocol is what a program of the user's is sent for a sample, and how its reply is read.
type protocol struct {
	flag string // that named the program, for messages
	// isGrader is true for --grader, whose rows have only "answer" and "completion" added, and whose every
	// reply says whether the sample is right.
	isGrader bool
}

var graderProtocol = protocol{flag: "--grader", isGrader: true}

func rewardProtocol(name string) protocol { return protocol{flag: "--reward " + name} }

// request is the problem's row with the sample.
func (p protocol) request(s data.Sample) data.Row {
	row := s.Row.Without("completions", "correct")
	if p.isGrader {
		return row.With("answer", graderAnswer(s)).With("completion", fullText(s))
	}
	var written json.RawMessage
	switch hasColumn := s.Row.Get("answer", &written) == nil; {
	case s.Answer == "" || hasColumn && written[0] == '[':
	case hasColumn && !row.Has(stored.WrittenAnswerColumn):
		row = row.With("answer", s.Answer).With(stored.WrittenAnswerColumn, written)
	default:
		row = row.With("answer", s.Answer)
	}
	row = row.With("completion", fullText(s)).With("completions", s.Response.Steps).With("finish_reason", s.Response.FinishReason())
	if ids, known := generatedIDs(s); known {
		row = row.With("completion_ids", ids)
	}
	return row
}

// graderAnswer is the gold answer. It keeps what only the built-in grader has no use for: the words around a box, and an option as it was written.
func graderAnswer(s data.Sample) string {
	var option json.RawMessage
	if s.Row.Get(stored.WrittenAnswerColumn, &option) == nil {
		asWritten, _ := data.ParseAnswer(data.NewRow().With("answer", option)) // it was read before it was converted
		return asWritten
	}
	var written string
	if s.Row.Get("answer", &written) == nil && strings.Contains(written, `\boxed`) && !strings.Contains(written, "####") {
		return strings.TrimSpace(written)
	}
	return s.Answer
}

// reply is the fullest form of an answer. The others stand for one of its fields.
type reply struct {
	Reward      *float64        `json:"reward"`
	Correct     *bool           `json:"correct"`
	StepRewards []float64       `json:"step_rewards"`
	Key         json.RawMessage `json:"key"`
}

// verdict reads the reply to a row.
func (p protocol) verdict(row data.Row, text string) (data.Verdict, error) {
	r, readable := parseReply(strings.TrimSpace(text))
	if !readable {
		return data.Verdict{}, row.Errorf(`%s wrote %.60q for this row; have it write true, false, a finite number, null, or an object with "reward" or "correct", `+
			"and anything else to standard error", p.flag, strings.TrimSpace(text))
	}
	verdict := notApplicable
	switch {
	case r.Correct != nil:
		verdict = data.BinaryVerdict(*r.Correct)
	case r.Reward != nil && p.isGrader:
		verdict = data.BinaryVerdict(*r.Reward >= 1)
	}
	if r.Reward != nil {
		verdict.Reward = *r.Reward
	}
	verdict.Unscored = r.Correct == nil && r.Reward == nil && r.StepRewards == nil
	if p.isGrader { // it is not sent the steps, and never sees a vote
		return verdict, nil
	}
	verdict.StepRewards = r.StepRewards
	if json.Unmarshal(r.Key, &verdict.Key) != nil { // a number or a list votes for its JSON
		verdict.Key = string(r.Key)
	}
	return verdict, nil
}

// parseReply also takes True, False and None, as Python prints them.
func parseReply(text string) (r reply, readable bool) {
	switch strings.ToLower(text) {
	case "true":
		return reply{Correct: new(true)}, true
	case "false":
		return reply{Correct: new(false)}, true
	case "null", "none":
		return reply{}, true
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return reply{Reward: &number}, !math.IsNaN(number) && !math.IsInf(number, 0)
	}
	// An object with none of the fields has more likely misspelled one than meant null.
	var fields struct {
		Reward, Correct, Key json.RawMessage
		StepRewards          json.RawMessage `json:"step_rewards"`
	}
	readable = json.Unmarshal([]byte(text), &fields) == nil && json.Unmarshal([]byte(text), &r) == nil
	return r, readable && len(fields.Reward)+len(fields.Correct)+len(fields.Key)+len(fields.StepRewards) > 0
}
