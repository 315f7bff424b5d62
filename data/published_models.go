package data

import (
	"slices"
	"sort"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/tokenizer"
)

// Reward models that others trained expect their own layout of a solution, with no chat template and
// no end token. In these sequences a step ends with the last token of its marker.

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
func (e *Encoder) Signs() (ids []int32, err error) {
	for _, sign := range []string{" +", " -"} {
		ids = appendIDs(ids, e.tokenizer.Encode(sign, tokenizer.Options{Continues: true}))
		if e.Decode(ids[len(ids)-1:]) != sign {
			return nil, input.Errorf("its tokenizer has no one token for %q, so it is not of that kind", sign)
		}
	}
	return ids, nil
}
