package data

import (
	"slices"

	"fullstep/internal/input"
	"fullstep/internal/tokenizer"
)

// UserTurn is a prompt of one message, which no Format adds to.
func UserTurn(text string) Prompt { return Prompt{Messages: []Message{{roleUser, text}}} }

// Follow continues a prompt's conversation with more turns: the assistant's, the user's, and so on.
func (e *Encoder) Follow(prompt Prompt, turns ...string) Prompt {
	messages := slices.Clone(e.conversation(prompt))
	if messages == nil {
		messages = UserTurn(prompt.Text).Messages
	}
	roles := []string{roleAssistant, roleUser}
	for i, turn := range turns {
		messages = append(messages, Message{roles[i%2], turn})
	}
	return Prompt{Messages: messages, Variables: prompt.Variables}
}

// Verdicts encodes a choice among words, as the reply to a prompt that has begun with prefix. Each word
// gets a row whose one trained token is the first that tells it from the others.
func (e *Encoder) Verdicts(prompt Prompt, prefix string, words ...string) (Example, error) {
	context, err := e.Encode(prompt, Response{Prefix: prefix})
	if err != nil {
		return nil, err
	}
	var spellings [][]int32
	for _, word := range words {
		if prefix == "" {
			word = e.lead + word
		}
		spellings = append(spellings, appendIDs(nil, e.tokenizer.Encode(word, tokenizer.Options{Continues: true})))
	}
	shared := len(spellings[0])
	for _, spelling := range spellings {
		shared = min(shared, SharedLength(spelling, spellings[0]))
	}
	var example Example
	seen := map[int32]bool{}
	for _, spelling := range spellings {
		if len(spelling) == shared || seen[spelling[shared]] {
			return nil, input.Errorf("the tokenizer does not tell %q apart by one token; use another model as the judge", words)
		}
		seen[spelling[shared]] = true
		ids := slices.Concat(context.IDs, spelling[:shared+1])
		example = append(example, Sequence{IDs: ids, Start: len(ids) - 1, StepEnds: []int{len(ids)}})
	}
	return example, nil
}
