package data

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublishedModelsReadEachStepAtItsMarker(t *testing.T) {
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		prompt, steps := Prompt{Question: "Руки?"}, []string{"x = 2.\n", "one ки\ntwo\n\n"}
		tagged := encoder.EncodeTagged(prompt, steps, StepTag)
		assert.Equal(t, []string{" x = 2. ки", "\none ки\ntwo ки"}, decodedSteps(encoder, tagged))
		assert.Equal(t, []string{"x = 2.\n", "one ки\ntwo\n"}, decodedSteps(encoder, encoder.EncodeSeparated(prompt, steps, "\n")))

		end := encoder.StopIDs()[len(encoder.StopIDs())-1]
		spelled := encoder.Decode([]int32{end})
		assert.Equal(t, 1, occurrences(trainedIDs(encoder.EncodeTagged(prompt, []string{"a " + spelled + " b"}, spelled)), end), "only the tag is special")
	})
}

// readUpTo is the text that a reward model has read at each step's end.
func readUpTo(encoder *Encoder, sequence Sequence) (texts []string) {
	for _, end := range sequence.StepEnds {
		texts = append(texts, encoder.Decode(sequence.IDs[:end]))
	}
	return texts
}

func TestPublishedLayoutsAreThePublishersOwn(t *testing.T) {
	encoder := encoderFor(t, tinyModelWithStart(t), Format{ChatTemplate: turnsTemplate})
	prompt := Prompt{Question: "Sum?"}
	steps := []string{"x = 2.\n", "one\ntwo\n\n", "so 4"}

	t.Run("RLHFlow", func(t *testing.T) {
		sequence, err := encoder.EncodeTurns(prompt, steps[:2])
		require.NoError(t, err)
		first := "<|user|>\nSum? x = 2.<|end|>\n<|assistant|>\n"
		assert.Equal(t, []string{first, first + "+<|end|>\n<|user|>\none\ntwo<|end|>\n<|assistant|>\n"}, readUpTo(encoder, sequence))
	})
	t.Run("Qwen", func(t *testing.T) {
		const marker = "<|user|>" // any special token will do
		sequence, err := encoder.EncodeMarked(prompt, []string{"x = 2.\n", "spelled " + marker}, marker)
		require.NoError(t, err)
		first := "<|system|>\n" + qwenMathSystem + "<|end|>\n<|user|>\nSum?<|end|>\n<|assistant|>\nx = 2." + marker
		assert.Equal(t, []string{first, first + "spelled " + marker + marker}, readUpTo(encoder, sequence))
		assert.Equal(t, 2, occurrences(trainedIDs(sequence), tinyUser), "a step's own text is never the marker")

		_, err = encoder.EncodeMarked(prompt, steps, QwenStepMarker)
		requireBadInput(t, err, "--step-marker")
	})
	t.Run("Skywork", func(t *testing.T) {
		first := "<|system|>Sum?\nx = 2.\n"
		wanted := []string{first, first + "one\ntwo\n", first + "one\ntwo\n\nso 4\n"}
		assert.Equal(t, wanted, readUpTo(encoder, encoder.EncodeLines(prompt, steps, "\n")))
	})
	t.Run("outcome", func(t *testing.T) {
		sequence, err := encoder.EncodeExchange(prompt, steps)
		require.NoError(t, err)
		assert.Equal(t, "<|user|>\nSum?<|end|>\n<|assistant|>\nx = 2.\none\ntwo\n\nso 4<|end|>\n", encoder.Decode(sequence.IDs))
	})
}
