package data

import (
	"slices"
	"sort"
	"strings"
	"unicode"

	"fullstep/internal/input"
	"fullstep/internal/tokenizer"
)

// Sequence is a prompt and a response as a model sees them.
type Sequence struct {
	IDs      []int32
	Start    int   // IDs[Start:] are trained on; at least 1
	StepEnds []int // one past each step's last token, strictly increasing up to len(IDs)
	Closing  int   // how many of the last tokens are the end token and the template's tail

	// Group, if set, names the rows that share enough to be worth computing together. Otherwise those
	// are the rows with the same IDs[:Start].
	Group string
}

// Encode returns the prompt's ids followed by the response's. The response is tokenized apart from
// the prompt, as a model would generate it, but as a whole, so that steps do not change its ids.
// An empty response is one step if it is finished, and none otherwise.
func (e *Encoder) Encode(prompt Prompt, response Response) (Sequence, error) {
	responseBytes := len(response.Prefix) + len(response.Text())
	defer takeTurn(len(prompt.String()) + responseBytes)()
	ids, promptText, err := e.encodePrompt(prompt)
	if err != nil {
		return Sequence{}, err
	}
	if err := checkLength("response", responseBytes); err != nil {
		return Sequence{}, err
	}
	messages := e.conversation(prompt)
	templatedByUser := len(messages) == 0 && !response.Chat
	asGiven := response
	if len(messages) > 0 && opensThought(promptText) {
		response = response.afterOpenThought(promptText)
	}
	prefix := response.Prefix
	body := newBody(response.Steps)
	if response.Chat && len(messages) > 0 {
		prefix, body = e.asTemplateWrites(conversation{messages: messages, variables: prompt.Variables}.with(asGiven), promptText, response)
	}
	if body.literal == nil {
		body.literal = func(int) bool { return !templatedByUser }
	}
	// The prefix stands alone so that both sides of a pair have the same context.
	ids = appendIDs(ids, e.encodePart(prefix, body.literal, true))
	sequence := Sequence{Start: len(ids)}
	if body.text == "" && !response.Finished {
		sequence.IDs = ids
		return sequence, nil
	}
	tokens, stepEnds, err := e.encodeSteps(body, response.Finished)
	if err != nil {
		return Sequence{}, err
	}
	ids = appendIDs(ids, tokens)
	if response.Finished {
		closing := []int32{e.turnEnd}
		switch {
		case response.Chat:
			closing = e.tailIDs
		case templatedByUser:
			closing = []int32{e.textEnd}
			sequence.Closing = e.ownClosing(ids[sequence.Start:])
			if sequence.Closing > 0 {
				closing = nil
			}
		}
		ids = append(ids, closing...)
		sequence.Closing += len(closing)
	}
	for _, end := range stepEnds {
		sequence.StepEnds = append(sequence.StepEnds, sequence.Start+end)
	}
	sequence.IDs = ids
	sequence.StepEnds = append(sequence.StepEnds, len(ids))
	return sequence, nil
}

// Sampled is Encode for ids that the model generated, which may not be the ids that their text
// would get. Steps is their text, and closing the end token if there was one. Where one token holds
// several steps, they all end with it.
func (e *Encoder) Sampled(prompt, ids, closing []int32, steps []string) Sequence {
	b := newBody(steps)
	end := 0 // of the text of ids[:counted]
	counted := 0
	tokens := make([]tokenizer.Token, len(ids))
	for i := range ids {
		// A character may take several tokens, and has no length until its last one.
		if text := e.Decode(ids[counted : i+1]); !strings.HasSuffix(text, "\uFFFD") {
			end = min(len(b.text), end+len(text))
			counted = i + 1
		}
		tokens[i].End = end
	}
	sequence := Sequence{IDs: slices.Concat(prompt, ids, closing), Start: len(prompt), Closing: len(closing)}
	for _, boundary := range b.boundaries {
		sequence.StepEnds = append(sequence.StepEnds, sequence.Start+max(1, tokensBefore(tokens, b.text, boundary)))
	}
	sequence.StepEnds = append(sequence.StepEnds, len(sequence.IDs))
	return sequence
}

// ownClosing counts the tokens of an end token, and white space after it, that ids already end with.
func (e *Encoder) ownClosing(ids []int32) int {
	for i, id := range slices.Backward(ids) {
		if slices.Contains(e.stopIDs, id) {
			return len(ids) - i
		}
		if strings.TrimSpace(e.Decode(ids[i:i+1])) != "" {
			break
		}
	}
	return 0
}

// body is the trained text of a response, without its closing.
type body struct {
	text       string
	boundaries []int                 // the offsets at which the second and later steps start
	literal    func(offset int) bool // whether a special token spelled there is plain text
}

func newBody(steps []string) body {
	b := body{text: strings.Join(steps, "")}
	offset := 0
	for i := 0; i < len(steps)-1; i++ {
		offset += len(steps[i])
		b.boundaries = append(b.boundaries, offset)
	}
	return b
}

// asTemplateWrites returns an assistant's message as the template prints it, which is what TRL trains
// on: Llama 3 trims it, and Qwen3 opens it with a thought. Where the template would drop some of the
// message, or the message is only part of a turn, the text stays as it is.
func (e *Encoder) asTemplateWrites(answered conversation, promptText string, response Response) (prefix string, b body) {
	b = newBody(response.Steps)
	if response.Finished && response.Prefix == "" {
		whole, err := e.template.render(answered, false)
		turn, follows := strings.CutPrefix(whole.text, promptText)
		written, closes := strings.CutSuffix(turn, e.tail)
		if err == nil && follows && closes {
			moved, kept := b.movedTo(written)
			if !kept && response.ThoughtApart {
				moved, kept = b.movedToOtherTags(written)
			}
			if kept {
				moved.literal = func(offset int) bool { return whole.literal[len(promptText)+offset] }
				return "", moved
			}
		}
	}
	response = e.WithLead(response)
	return response.Prefix, newBody(response.Steps)
}

// WithLead starts a response with the white space that the template puts before a reply, as Mistral's does.
// A model's own samples have it, and a text that a person wrote does not.
func (e *Encoder) WithLead(response Response) Response {
	switch {
	case strings.HasPrefix(response.Prefix+response.Text(), e.lead):
	case response.Prefix != "":
		response.Prefix = e.lead + response.Prefix
	case response.Text() != "":
		response.Steps = slices.Concat([]string{e.lead + response.Steps[0]}, response.Steps[1:])
	}
	return response
}

// movedTo finds the steps again in a text that ends with the body's, apart from white space.
func (b body) movedTo(text string) (moved body, kept bool) {
	moved = body{text: text, boundaries: slices.Clone(b.boundaries)}
	if strings.HasSuffix(text, b.text) {
		for i := range moved.boundaries {
			moved.boundaries[i] += len(text) - len(b.text)
		}
		return moved, true
	}
	rest := text
	end := len(b.text)
	for step := len(b.boundaries); step >= 0; step-- {
		start := 0
		if step > 0 {
			start = b.boundaries[step-1]
		}
		words := strings.Fields(b.text[start:end])
		if len(words) == 0 && len(b.boundaries) > 0 {
			return body{}, false
		}
		for _, word := range slices.Backward(words) {
			rest, kept = strings.CutSuffix(strings.TrimRightFunc(rest, unicode.IsSpace), word)
			if !kept {
				return body{}, false
			}
		}
		if step > 0 {
			indent := b.text[start : end-len(strings.TrimLeftFunc(b.text[start:end], unicode.IsSpace))]
			moved.boundaries[step-1] = len(strings.TrimSuffix(rest, indent))
		}
		end = start
	}
	return moved, true
}

// encodeSteps returns the body's tokens and how many come before each boundary. Where a token
// would swallow a whole step, that step is tokenized on its own.
func (e *Encoder) encodeSteps(b body, finished bool) (tokens []tokenizer.Token, ends []int, err error) {
	edges := slices.Concat([]int{0}, b.boundaries, []int{len(b.text)})
	cuts := []int{0, len(b.text)}
	for {
		tokens = tokens[:0]
		ends = ends[:0]
		for i := 1; i < len(cuts); i++ {
			start := cuts[i-1]
			literal := func(offset int) bool { return b.literal(start + offset) }
			for _, token := range e.encodePart(b.text[start:cuts[i]], literal, !finished || cuts[i] < len(b.text)) {
				tokens = append(tokens, tokenizer.Token{ID: token.ID, End: start + token.End})
			}
		}
		for _, boundary := range b.boundaries {
			ends = append(ends, tokensBefore(tokens, b.text, boundary))
		}
		total := len(tokens)
		if finished && edges[len(edges)-2] == len(b.text) {
			total++ // an empty last step holds the end token
		}
		counts := slices.Concat([]int{0}, ends, []int{total})
		empty := 0 // the first step without a token
		for empty+1 < len(counts) && counts[empty] < counts[empty+1] {
			empty++
		}
		if empty+1 == len(counts) {
			return tokens, ends, nil
		}
		if slices.Contains(cuts, edges[empty]) && slices.Contains(cuts, edges[empty+1]) {
			if finished && empty == len(ends) {
				return tokens, ends, nil
			}
			return nil, nil, input.Errorf("step %d, %q, has no tokens; remove it", empty+1, b.text[edges[empty]:edges[empty+1]])
		}
		cuts = slices.Compact(slices.Sorted(slices.Values(append(cuts, edges[empty], edges[empty+1]))))
	}
}

// tokensBefore counts the tokens of the steps before a boundary. A token across it goes to the
// earlier step, unless it is the later step's first word with a space in front.
func tokensBefore(tokens []tokenizer.Token, text string, boundary int) int {
	count := sort.Search(len(tokens), func(i int) bool { return tokens[i].End > boundary })
	start := 0
	if count > 0 {
		start = tokens[count-1].End
	}
	if count == len(tokens) || start == boundary {
		return count
	}
	if strings.TrimSpace(text[start:boundary]) == "" && strings.TrimSpace(text[boundary:tokens[count].End]) != "" {
		return count
	}
	return count + 1
}

// encodePart encodes text that follows other text. Some tokenizers make one token of "\n\n" at the
// very end but two before a word. So text that is open to more is encoded with a word after it,
// which gives a partial solution the ids that it has within the whole.
func (e *Encoder) encodePart(text string, literal func(int) bool, open bool) []tokenizer.Token {
	options := tokenizer.Options{Continues: true, Literal: literal}
	if open && strings.HasSuffix(text, "\n") {
		tokens := e.tokenizer.Encode(text+"A", options)
		if last := len(tokens) - 1; last > 0 && tokens[last-1].End == len(text) {
			return tokens[:last]
		}
	}
	return e.tokenizer.Encode(text, options)
}
