package data

import (
	"cmp"
	"fullstep/internal/lists"
)

// The layouts of other trainers' files.

// withSystem opens a conversation with the row's "system" column, if it has one.
func withSystem(row Row, messages []Message) ([]Message, error) {
	if !row.Has("system") || len(messages) > 0 && messages[0].Role == roleSystem {
		return messages, nil
	}
	var system string
	err := row.GetAs("system", &system, "a string")
	if err != nil || system == "" {
		return messages, err
	}
	return append([]Message{{roleSystem, system}}, messages...), nil
}

// withReply moves the text, or the one ShareGPT turn, of the column from to the column to, as an assistant's message.
func withReply(row Row, from, to string) (Row, error) {
	var turn shareGPTTurn
	var err error
	switch value := row.raw(from); {
	case value == nil || value[0] == '[':
		return row, nil
	case value[0] == '{':
		err = row.GetAs(from, &turn, `{"from": "gpt", "value": text}`)
	case value[0] == '"':
		err = row.GetAs(from, &turn.Value, "a string")
	default:
		turn.Value = string(value)
	}
	return row.Without(from).With(to, []Message{{roleAssistant, cmp.Or(turn.Value, turn.Content)}}), err
}

func withReplies(row Row) (Row, error) {
	row, err := withReply(row, "chosen", "chosen")
	if err != nil {
		return row, err
	}
	return withReply(row, "rejected", "rejected")
}

// fromAlpaca joins "instruction" and "input" as the user's turn, after any "history". Beside an "answer" it is a problem.
func fromAlpaca(row Row) (Row, error) {
	var written struct {
		Instruction, Input, System string
		History                    [][2]string
	}
	if err := row.Decode(&written); err != nil {
		return row, err
	}
	asked := written.Instruction
	if written.Input != "" {
		asked += "\n\n" + written.Input
	}
	if row.Has("answer") && len(written.History) == 0 && !row.Has("chosen") {
		if written.System != "" { // a problem has no turn for it
			asked = written.System + "\n\n" + asked
		}
		row = row.With("question", asked)
		if row.Has("output") && !row.lists("solution") {
			row = row.renamed("output", "solution")
		}
		return row, nil
	}
	var messages []Message
	for _, exchange := range written.History {
		messages = append(messages, Message{roleUser, exchange[0]}, Message{roleAssistant, exchange[1]})
	}
	messages, err := withSystem(row, append(messages, Message{roleUser, asked}))
	if err != nil {
		return row, err
	}
	row = row.With("prompt", messages)
	if row, err = withReply(row, "output", "completion"); err != nil {
		return row, err
	}
	return withReplies(row)
}

// shareGPTTurn has From and Value, or in some data sets Role and Content.
type shareGPTTurn struct {
	From, Value, Role, Content string
	Weight                     *float64
}

// weightedMessage is a turn that is not trained on if its weight is 0.
type weightedMessage struct {
	Message
	Weight *float64 `json:"weight,omitempty"`
}

// fromShareGPT gives "messages", or beside a pair's sides their "prompt".
func fromShareGPT(row Row) (Row, error) {
	var turns []shareGPTTurn
	if err := row.GetAs("conversations", &turns, `a list of {"from", "value"}`); err != nil {
		return row, err
	}
	roles := map[string]string{"human": roleUser, "user": roleUser, "gpt": roleAssistant, "assistant": roleAssistant, "system": roleSystem}
	var messages []Message
	for i, turn := range turns {
		speaker := cmp.Or(turn.From, turn.Role)
		if roles[plainName(speaker)] == "" {
			return row, row.Errorf(`turn %d of "conversations" is from %q; only human, gpt and system are read`, i+1, speaker)
		}
		messages = append(messages, Message{roles[plainName(speaker)], cmp.Or(turn.Value, turn.Content)})
	}
	messages, err := withSystem(row, messages)
	row = row.Without("conversations")
	if err != nil {
		return row, err
	}
	if row.Has("chosen") {
		return withReplies(row.With("prompt", messages))
	}
	weighted := lists.Map(messages, func(message Message) weightedMessage { return weightedMessage{Message: message} })
	for i, turn := range turns {
		if turn.Weight != nil && *turn.Weight == 0 {
			weighted[len(weighted)-len(turns)+i].Weight = turn.Weight
		}
	}
	return row.With("messages", weighted), nil
}

// fromFullStepDPO pairs every two of "responses" whose "rewards" differ.
func fromFullStepDPO(row Row) (rows []Row, err error) {
	var written struct {
		Responses []string
		Rewards   []float64
		Steps     [][]float64 `json:"rewards_list"`
	}
	if err := row.Decode(&written); err != nil {
		return nil, err
	}
	if len(written.Rewards) != len(written.Responses) || written.Steps != nil && len(written.Steps) != len(written.Responses) {
		return nil, row.Errorf(`"responses" has %d solutions; give "rewards" and "rewards_list" one value for each`, len(written.Responses))
	}
	row = row.Without("responses", "rewards", "rewards_list")
	withSide := func(pair Row, side string, i int) Row {
		pair = pair.With(side, written.Responses[i])
		if written.Steps == nil {
			return pair
		}
		steps := SplitSteps(written.Responses[i])
		if len(steps) != len(written.Steps[i]) { // the authors' steps are lines
			steps = LineSteps.Split(written.Responses[i])
		}
		return pair.With(side+"_steps", steps).With(side+"_step_rewards", written.Steps[i])
	}
	for better := range written.Responses {
		for worse := range written.Responses {
			if written.Rewards[better] <= written.Rewards[worse] {
				continue
			}
			pair := withSide(row, "chosen", better)
			pair = withSide(pair, "rejected", worse)
			rows = append(rows, pair)
		}
	}
	return rows, nil
}

// PairsIn gives the pairs of a row in the layout of Full-Step-DPO's authors, or else the row itself.
func PairsIn(row Row) ([]Row, error) {
	if row.Has("responses") && row.Has("rewards") && !row.Has("chosen") {
		return fromFullStepDPO(row)
	}
	return []Row{row}, nil
}
