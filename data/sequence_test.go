package data

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// forEachVocabulary runs a test on the tiny model, which is always there, and on real ones.
func forEachVocabulary(t *testing.T, test func(*testing.T, *Encoder)) {
	t.Run("tiny", func(t *testing.T) { test(t, encoderFor(t, tinyModel(t), Format{ChatTemplate: turnsTemplate})) })
	t.Run("SmolLM2", func(t *testing.T) { test(t, smolLM2(t)) })
	t.Run("Qwen2.5", func(t *testing.T) { test(t, qwen(t, "Qwen2.5-0.5B-Instruct")) })
}

func TestNoTokenMergesAcrossPromptAndAnswer(t *testing.T) {
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		for _, answer := range []string{"46", "$46"} {
			sequence := mustEncode(t, encoder, Prompt{Text: "Answer: "}, Response{Steps: []string{answer}})
			assert.Equal(t, "Answer: ", encoder.Decode(sequence.IDs[:sequence.Start]))
			assert.Equal(t, answer, encoder.Decode(trainedIDs(sequence)))
		}
	})
}

func TestAnAnswerHasExactlyOneEndToken(t *testing.T) {
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		end := encoder.Decode(encoder.StopIDs())
		finished := func(text string) Response { return Response{Steps: []string{text}, Finished: true} }
		for _, test := range []struct {
			prompt   Prompt
			response Response
			closing  string
		}{
			{userSays("q"), chatReply("a"), end + "\n"},
			{Prompt{Question: "q"}, finished("a"), end},
			{Prompt{Text: "q"}, finished("a"), end},
			{Prompt{Text: "q"}, finished("a" + end), end},
			{Prompt{Text: "q"}, finished("a" + end + "\n"), end + "\n"},
		} {
			sequence := mustEncode(t, encoder, test.prompt, test.response)
			assert.Equal(t, 1, occurrences(trainedIDs(sequence), encoder.StopIDs()[0]))
			assert.Equal(t, []string{"a" + test.closing}, decodedSteps(encoder, sequence))
			assert.Equal(t, test.closing, encoder.Decode(sequence.IDs[len(sequence.IDs)-sequence.Closing:]))
		}
	})
}

func TestATemplateWithoutAnEndTokenStillEndsTheAnswer(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{ChatTemplate: `{% for m in messages %}{{ m.content + '\n' }}{% endfor %}`})
	assert.Equal(t, []string{"a\n<|end|>"}, decodedSteps(encoder, mustEncode(t, encoder, userSays("q"), chatReply("a"))))
}

func TestTheEndTokenIsTrainedOnThoughItIsAlsoThePadding(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{})
	require.Equal(t, encoder.files.tokens.End, encoder.files.tokens.Padding)
	// A byte's id is its value plus the four special tokens.
	assert.Equal(t, Sequence{IDs: []int32{'q' + 4, '5' + 4, '6' + 4, tinyEnd}, Start: 1, StepEnds: []int{4}, Closing: 1},
		mustEncode(t, encoder, Prompt{Text: "q"}, Response{Steps: []string{"56"}, Finished: true}))
}

func TestAPartialSolutionHasNoEndTokenAndNoLossOnItsPrefix(t *testing.T) {
	pair, err := ParsePair(rowFrom(t, `{"prompt": "q", "prefix": "Step 1: so\nAnswer: ", "chosen": "46", "rejected": "$46"}`))
	require.NoError(t, err)
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		chosen, rejected := mustEncode(t, encoder, pair.Prompt, pair.Chosen), mustEncode(t, encoder, pair.Prompt, pair.Rejected)
		assert.Equal(t, chosen.IDs[:chosen.Start], rejected.IDs[:rejected.Start])
		assert.True(t, strings.HasSuffix(encoder.Decode(chosen.IDs[:chosen.Start]), "\nStep 1: so\nAnswer: "))
		assert.Equal(t, []string{"46", "$46"}, append(decodedSteps(encoder, chosen), decodedSteps(encoder, rejected)...))
		assert.Zero(t, chosen.Closing+rejected.Closing)
	})
}

func TestAThoughtKeepsOnePairOfTags(t *testing.T) {
	reply := chatReply("r\n", "</think>\n\n", "4")
	t.Run("a template that drops thoughts", func(t *testing.T) {
		source := strings.NewReplacer("m.content", "m.content.split('</think>')[-1]", `<|assistant|>\n`, `<|assistant|>\n<think>\n`).Replace(turnsTemplate)
		encoder := encoderFor(t, tinyModel(t), Format{ChatTemplate: source})
		assert.Equal(t, "<|user|>\nq<|end|>\n<|assistant|>\n<think>\nr\n</think>\n\n4<|end|>\n", encoder.Decode(mustEncode(t, encoder, userSays("q"), reply).IDs))
	})
	t.Run("Qwen3", func(t *testing.T) {
		encoder := qwen(t, "Qwen3-0.6B")
		const opening = "<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\n<think>\n"
		for _, prompt := range []Prompt{userSays("q"), {Text: opening}} {
			ids := mustEncode(t, encoder, prompt, reply).IDs
			assert.Equal(t, opening+"r\n</think>\n\n4<|im_end|>\n", encoder.Decode(ids))
			assert.Equal(t, []int{1, 1}, []int{occurrences(ids, 151667), occurrences(ids, 151668)})
		}
	})
}

func TestStepsAreFoundInWhatTheTemplateWrites(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{ChatTemplate: strings.Replace(turnsTemplate, "m.content", "' ' + m.content | trim", 1)})
	assert.Equal(t, []string{" 1\n", "\t2\n", "3<|end|>\n"}, decodedSteps(encoder, mustEncode(t, encoder, userSays("q"), chatReply("\n1\n", "\t2\n", "3 \n"))))
	assert.Equal(t, []string{" 1\n"}, decodedSteps(encoder, mustEncode(t, encoder, userSays("q"), Response{Steps: []string{"1\n"}, Chat: true})))
}

func TestTwoStepsGetTwoScoresWhateverMarksThem(t *testing.T) {
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		steps := []string{"ки x = 2 ки\n", "so ки"}
		assert.Equal(t, steps, decodedSteps(encoder, mustEncode(t, encoder, userSays("q"), Response{Steps: steps})))
	})
}

func TestAStepHasTheSameIDsInTrainingAndInScoring(t *testing.T) {
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		steps := []string{"x = 2.\n", "so\nthe sum\n\n", "the answer"}
		whole := mustEncode(t, encoder, Prompt{Question: "q"}, Response{Steps: steps, Finished: true})
		require.Len(t, whole.StepEnds, 3)
		for count := 1; count < len(steps); count++ {
			partial := mustEncode(t, encoder, Prompt{Question: "q"}, Response{Steps: steps[:count]})
			assert.Equal(t, whole.IDs[:whole.StepEnds[count-1]], partial.IDs)
			assert.Equal(t, whole.StepEnds[:count], partial.StepEnds)
		}
	})
}

func TestATokenIsSplitOnlyWhenItWouldSwallowAStep(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{})
	encode := func(steps ...string) Sequence {
		return mustEncode(t, encoder, Prompt{Text: "q"}, Response{Steps: steps})
	}
	assert.Equal(t, encode("so the sum").IDs, encode("so ", "the sum").IDs)
	assert.Equal(t, []string{"so", " the sum"}, decodedSteps(encoder, encode("so ", "the sum")))
	assert.Equal(t, []string{"so the", " sum"}, decodedSteps(encoder, encode("so th", "e sum")))
	assert.Equal(t, []string{"so t", "h", "e sum"}, decodedSteps(encoder, encode("so t", "h", "e sum")))
}

func TestEmptyResponses(t *testing.T) {
	encoder := encoderFor(t, tinyModel(t), Format{})
	for _, steps := range [][]string{nil, {""}} {
		for _, chat := range []bool{false, true} {
			finished := mustEncode(t, encoder, userSays("q"), Response{Steps: steps, Finished: true, Chat: chat})
			assert.Equal(t, []string{"<|end|>"}, decodedSteps(encoder, finished))
			open := mustEncode(t, encoder, userSays("q"), Response{Steps: steps, Chat: chat})
			assert.Equal(t, Sequence{IDs: finished.IDs[:finished.Start], Start: finished.Start}, open)
		}
	}
}

func TestEverySequenceKeepsItsPromises(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"th", "e", " ", "\n", "\n\n", ".", "$", "4", "su", "m", "🙂", "中", "к", "и"})
	step := rapid.Map(rapid.SliceOfN(pieces, 1, 3), func(parts []string) string { return strings.Join(parts, "") })
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		rapid.Check(t, func(t *rapid.T) {
			text := step.Draw(t, "prompt")
			prompt := rapid.SampledFrom([]Prompt{{Question: text}, {Text: text}, userSays(text)}).Draw(t, "kind")
			response := Response{
				Prefix: rapid.OneOf(rapid.Just(""), step).Draw(t, "prefix"), Steps: rapid.SliceOfN(step, 1, 6).Draw(t, "steps"),
				Finished: rapid.Bool().Draw(t, "finished"), Chat: rapid.Bool().Draw(t, "chat"),
			}
			sequence, context := mustEncode(t, encoder, prompt, response), promptIDs(t, encoder, prompt)
			require.Equal(t, context, sequence.IDs[:len(context)])
			require.Equal(t, response.Prefix, encoder.Decode(sequence.IDs[len(context):sequence.Start]))
			require.Equal(t, response.Text(), encoder.Decode(sequence.IDs[sequence.Start:len(sequence.IDs)-sequence.Closing]))
			require.Equal(t, response.Finished, sequence.Closing > 0)
			require.Len(t, sequence.StepEnds, len(response.Steps))
			require.IsIncreasing(t, append([]int{sequence.Start}, sequence.StepEnds...))
			require.Equal(t, len(sequence.IDs), sequence.StepEnds[len(response.Steps)-1])
		})
	})
}
