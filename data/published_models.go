package data

import (
	"slices"
	"sort"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/tokenizer"
)

// Reward models that others trained each expect their own layout of a solution. In these sequences a step ends
// with the token at which its reward is read.

var asText = tokenizer.Options{Literal: func(int) bool { return true }}

// EncodeSeparated lays a solution out as TRL's PRMTrainer does: the start token if the tokenizer
// names one, and then the prompt, each step and each separator, all tokenized apart.
func (e *Encoder) EncodeSeparated(prompt Prompt, steps []string, separator string) Sequence {
	var s Sequence
	if id, named := e.tokenizer.ID(string(e.files.tokens.Start)); named {
		s.IDs = []int32{id}
	}
	s.IDs = appendIDs(s.IDs, e.tokenizer.Encode(prompt.String(), asText))
	s.Start = len(s.IDs)
	for _, step := range steps {
		s.IDs = appendIDs(s.IDs, e.tokenizer.Encode(strings.TrimRight(step, "\r\n"), asText))
		s.IDs = appendIDs(s.IDs, e.tokenizer.Encode(separator, tokenizer.Options{}))
		s.StepEnds = append(s.StepEnds, len(s.IDs))
	}
	return s
}

// EncodeTagged lays a solution out as Math-Shepherd does: one text of the problem and a space, and
// then a line for each step that ends in a space and the tag.
func (e *Encoder) EncodeTagged(prompt Prompt, steps []string, tag string) Sequence {
	var text strings.Builder
	text.WriteString(prompt.String())
	ends := []int{text.Len()}
	before := " "
	for _, step := range steps {
		text.WriteString(before + strings.TrimSpace(step) + " " + tag)
		ends = append(ends, text.Len())
		before = "\n"
	}
	inTag := func(offset int) bool { // the tag may be a special token, and the user's text may not
		step := sort.SearchInts(ends, offset+1)
		return step > 0 && step < len(ends) && offset >= ends[step]-len(tag)
	}
	start := e.tokenizer.StartIDs()
	tokens := e.tokenizer.Encode(text.String(), tokenizer.Options{Literal: func(offset int) bool { return !inTag(offset) }})
	for i, end := range ends {
		// The bytes of one character may be several tokens with one end, so this takes the last of them.
		last := sort.Search(len(tokens)-1, func(t int) bool { return tokens[t].End >= end })
		for last+1 < len(tokens) && tokens[last+1].End == tokens[last].End {
			last++
		}
		ends[i] = len(start) + last + 1
	}
	return Sequence{IDs: appendIDs(slices.Clone(start), tokens), Start: ends[0], StepEnds: ends[1:]}
}

// Signs gives the ids of the "+" and the "-" that a model of Math-Shepherd's kind writes for a tag.
func (e *Encoder) Signs() (ids []int32, err error) { return e.singleTokens(" +", " -") }

// ReplySigns gives the ids of the "+" and the "-" that a model of RLHFlow's kind replies with.
func (e *Encoder) ReplySigns() ([]int32, error) { return e.singleTokens(e.lead+"+", e.lead+"-") }

func (e *Encoder) singleTokens(texts ...string) (ids []int32, err error) {
	for _, text := range texts {
		ids = appendIDs(ids, e.tokenizer.Encode(text, tokenizer.Options{Continues: true}))
		if e.Decode(ids[len(ids)-1:]) != text {
			return nil, input.Errorf("its tokenizer has no one token for %q, so it is not of that kind", text)
		}
	}
	return ids, nil
}

// EncodeTurns lays a solution out as RLHFlow does: each step is a user's turn, the first after the problem, and
// each reply is "+". A step ends with the token before its reply.
func (e *Encoder) EncodeTurns(prompt Prompt, steps []string) (s Sequence, err error) {
	var messages []Message
	for i, step := range steps {
		step = strings.TrimSpace(step)
		if i == 0 {
			step = prompt.String() + " " + step
		}
		messages = append(messages, Message{roleUser, step})
		ids, err := e.Prompt(Prompt{Messages: messages})
		if err != nil {
			return s, err
		}
		if SharedLength(ids, s.IDs) < len(s.IDs) {
			return s, input.Errorf("the reward model's chat template rewrites earlier turns, so it is not of RLHFlow's kind; use another --reward-format")
		}
		s.IDs = ids
		s.StepEnds = append(s.StepEnds, len(ids))
		messages = append(messages, Message{roleAssistant, "+"})
	}
	s.Start = len(s.IDs)
	return s, nil
}

// QwenStepMarker is what follows each step for Qwen2.5-Math-PRM.
const QwenStepMarker = "<extra_0>"

// qwenMathSystem is the system message that Qwen2.5-Math-PRM was trained with.
const qwenMathSystem = `Please reason step by step, and put your final answer within \boxed{}.`

// asConversation puts a problem as it is, with none of the Format's wording.
func asConversation(prompt Prompt) []Message {
	if prompt.Messages != nil {
		return prompt.Messages
	}
	return UserTurn(prompt.String()).Messages
}

// EncodeMarked lays a solution out for Qwen2.5-Math-PRM: one assistant's turn, with a marker after each step.
func (e *Encoder) EncodeMarked(prompt Prompt, steps []string, marker string) (s Sequence, err error) {
	markerID, known := e.tokenizer.ID(marker)
	if !known {
		return s, input.Errorf("the reward model's tokenizer has no token %q; name the one that follows each step with --step-marker", marker)
	}
	messages := asConversation(prompt)
	if messages[0].Role != roleSystem {
		messages = append([]Message{{roleSystem, qwenMathSystem}}, messages...)
	}
	if s.IDs, err = e.Prompt(Prompt{Messages: messages}); err != nil {
		return s, err
	}
	s.Start = len(s.IDs)
	for _, step := range steps {
		s.IDs = append(appendIDs(s.IDs, e.tokenizer.Encode(strings.TrimSpace(step), asText)), markerID)
		s.StepEnds = append(s.StepEnds, len(s.IDs))
	}
	return s, nil
}

// EncodeLines lays a solution out as Skywork does: the start token, the problem and a line break, and then each line
// and its separator, all tokenized apart. A step ends with its last line that has text.
func (e *Encoder) EncodeLines(prompt Prompt, steps []string, separator string) Sequence {
	s := e.EncodeSeparated(Prompt{Text: prompt.String() + "\n"}, nil, separator)
	separatorIDs := appendIDs(nil, e.tokenizer.Encode(separator, tokenizer.Options{}))
	for _, step := range steps {
		end := 0
		for line := range strings.SplitSeq(strings.TrimSuffix(step, separator), separator) {
			s.IDs = append(appendIDs(s.IDs, e.tokenizer.Encode(line, asText)), separatorIDs...)
			if end == 0 || strings.TrimSpace(line) != "" {
				end = len(s.IDs)
			}
		}
		s.StepEnds = append(s.StepEnds, end)
	}
	return s
}

// EncodeExchange lays a solution out for an outcome model: the whole conversation, as the chat template writes it.
func (e *Encoder) EncodeExchange(prompt Prompt, steps []string) (Sequence, error) {
	return e.Encode(Prompt{Messages: asConversation(prompt)}, Response{Steps: []string{strings.Join(steps, "")}, Finished: true, Chat: true})
}
