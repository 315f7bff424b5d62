package data

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// standardized gives each row's steps with a sign for its label: +, - or ? for none.
func standardized(t *testing.T, row Row) (solutions []Solution, signed [][]string) {
	rows, err := Standardize(row)
	require.NoError(t, err)
	for _, row := range rows {
		again, err := Standardize(row)
		require.NoError(t, err)
		require.Equal(t, []Row{row}, again, "a verb's output is read as it was written")
		solution, err := ParseSolution(row)
		require.NoError(t, err)
		labels, err := ParseLabels(row, len(solution.Response.Steps))
		require.NoError(t, err)
		steps := slices.Clone(solution.Response.Steps)
		for i, label := range labels {
			if math.IsNaN(label) {
				steps[i] += "?"
			} else {
				steps[i] += []string{"-", "+"}[int(label)]
			}
		}
		solutions = append(solutions, solution)
		signed = append(signed, steps)
	}
	return solutions, signed
}

func TestMathShepherdsSignsAreFoundByAligningItsTwoTexts(t *testing.T) {
	solutions, signed := standardized(t, rowFrom(t,
		`{"input": "Две руки: 5 - 2 + 1? Step 1: 5 - 2 = 3 ки\nStep 2: 3 +\n1 = -4 ки", "label": "Две руки: 5 - 2 + 1? Step 1: 5 - 2 = 3 +\nStep 2: 3 +\n1 = -4 -"}`))
	assert.Equal(t, Prompt{Question: "Две руки: 5 - 2 + 1?"}, solutions[0].Prompt)
	assert.Equal(t, [][]string{{"Step 1: 5 - 2 = 3\n+", "Step 2: 3 +\n1 = -4-"}}, signed)
}

func TestEachOfPRM800KsRatingsIsLearnedOnce(t *testing.T) {
	solutions, signed := standardized(t, rowFrom(t, `{"question": {"problem": "q", "ground_truth_answer": "2"}, "label": {"steps": [`+
		`{"completions": [{"text": "a", "rating": -1}, {"text": "b", "rating": 0}], "human_completion": null, "chosen_completion": 1},`+
		`{"completions": [{"text": "c", "rating": -1, "flagged": true}], "human_completion": {"text": "d", "rating": null}, "chosen_completion": null},`+
		`{"completions": [{"text": "e", "rating": -1}, {"text": "# Answer 2", "rating": 1}, {"text": "f", "rating": null}], "chosen_completion": null}]}}`))
	assert.Equal(t, [][]string{{"a\n\n-"}, {"b\n\n?", "d\n\n?", "# Answer 2+"}, {"b\n\n+", "d\n\n+", "e\n\n-"}}, signed)
	assert.True(t, solutions[1].Response.Finished)
	assert.False(t, solutions[2].Response.Finished, "a partial solution gets no end token")
}

func TestProcessBenchSaysNothingOfStepsAfterTheFirstError(t *testing.T) {
	for label, wanted := range map[string][]string{"1": {"a\n\n+", "b\nc\n\n-", "d?"}, "-1": {"a\n\n+", "b\nc\n\n+", "d+"}} {
		_, signed := standardized(t, rowFrom(t, `{"problem": "q", "steps": ["a", "b\nc", "d"], "label": `+label+`}`))
		assert.Equal(t, wanted, signed[0])
	}
}

func TestBrokenPublishedRowsAreNamed(t *testing.T) {
	for row, wanted := range map[string]string{
		`{"input": "q Step 1: a ки\nStep 2: b ки", "label": "q Step 1: a +\nStep 2: c +"}`: `rows.jsonl:1: "input" is not`,
		`{"input": "q Step 1: a ки\nStep 2: b", "label": "q Step 1: a +\nStep 2: b"}`:      `"input" is not`,
		`{"input": "q a ки", "label": "q a +"}`:                                            `"input" is not`,
		`{"problem": "q", "steps": ["a"], "label": 1}`:                                     `"label" is 1 but there are 1 steps`,
		`{"question": {"problem": "q"}, "label": {"steps": [{"chosen_completion": 0}]}}`:   `step 1 has 0 completions`,
		`{"Body": 3, "Question": "q"}`:                                                     `"Body" is 3`,
	} {
		_, err := Standardize(rowFrom(t, row))
		requireBadInput(t, err, wanted)
	}
}

func TestPublishedFilesLoadAsTheyAre(t *testing.T) {
	read := func(t *testing.T, name string) []Row {
		rows, err := ReadRows(publicData(t, name), 0)
		require.NoError(t, err)
		return rows
	}
	for name, wanted := range map[string]int{"gsm8k/test.jsonl": 1319, "math500/test500.jsonl": 500, "svamp/SVAMP.json": 1000,
		"ocw/test.jsonl": 272, "gaokao2023en/test.jsonl": 383, "aime24/test.jsonl": 30} {
		t.Run(name, func(t *testing.T) {
			answered := 0
			for _, row := range read(t, name) {
				rows, err := Standardize(row)
				require.NoError(t, err)
				problem, err := ParseProblem(rows[0])
				require.NoError(t, err)
				if problem.Answer != "" {
					answered++
				}
			}
			assert.Equal(t, wanted, answered)
		})
	}
	for _, name := range []string{"processbench/gsm8k.json", "math_shepherd/samples_math-shepherd.jsonl", "prm800k/phase1_train_examples.jsonl", "prm800k/phase2_examples.jsonl"} {
		t.Run(name, func(t *testing.T) {
			for _, row := range read(t, name) {
				solutions, _ := standardized(t, row)
				assert.NotEmpty(t, solutions)
			}
		})
	}
}

func TestSampledIDsKeepTheirOwnTokensAndGetTheStepsOfTheirText(t *testing.T) {
	forEachVocabulary(t, func(t *testing.T, encoder *Encoder) {
		steps := []string{"Step 1: 6 ÷ 𝟚 is three\n", "Step 2: so\n", "The answer is: 3"}
		var ids []int32
		for _, character := range strings.Join(steps, "") { // not the ids that the text would get
			ids = append(ids, trainedIDs(mustEncode(t, encoder, Prompt{Text: "q"}, Response{Steps: []string{string(character)}}))...)
		}
		sequence := encoder.Sampled([]int32{5, 6}, ids, nil, steps)
		assert.Equal(t, ids, trainedIDs(sequence))
		assert.Equal(t, steps, decodedSteps(encoder, sequence))
	})
}

func TestTheRuleOfAFilesStepsIsFoundAgain(t *testing.T) {
	const text = "Step 1: a\nb\n\nc\nStep 2: d"
	for rule, steps := range map[StepRule]int{AutoSteps: 2, ParagraphSteps: 2, LineSteps: 4} {
		assert.Len(t, rule.Split(text), steps)
		assert.Equal(t, rule, RuleOf([]Response{{Steps: rule.Split(text)}, {Steps: []string{"any"}}}))
	}
}

func TestAStepIsOverOnlyWhenTheNextHasSurelyBegun(t *testing.T) {
	for text, wanted := range map[string][2]string{ // by lines, and by the automatic rule
		"a\n": {}, "a\nb": {"a\n", ""}, "a\nb\n\nc": {"a\n", "a\nb\n\n"}, "$$\nx\n\ny": {}, "Step 1: a\nStep 2:": {"Step 1: a\n", "Step 1: a\n"},
	} {
		for i, rule := range []StepRule{LineSteps, AutoSteps} {
			step, over := rule.FirstStep(text)
			assert.Equal(t, wanted[i], step, "%q by %s", text, rule)
			assert.Equal(t, step != "", over)
		}
	}
}

func TestCandidatesComeAsAListOrARowEach(t *testing.T) {
	for row, wanted := range map[string][]string{
		`{"candidates": ["a\nb", "c"]}`:                           {"a\nb", "c"},
		`{"completions": ["a", "c"]}`:                             {"a", "c"},
		`{"completion": ["a", "c"]}`:                              {"a", "c"},
		`{"completions": ["a", "c"], "labels": [1, 0]}`:           {"a\nc"},
		`{"completion": "a\nc", "completions": ["a\n", "c"]}`:     {"a\nc"},
		`{"completion": [{"role": "assistant", "content": "a"}]}`: {"a"},
	} {
		rows, err := Candidates(rowFrom(t, row))
		require.NoError(t, err)
		var texts []string
		for _, row := range rows {
			response, err := ParseResponse(row)
			require.NoError(t, err)
			texts = append(texts, response.Text())
		}
		assert.Equal(t, wanted, texts, row)
	}
	rows, err := Candidates(rowFrom(t, `{"completions": ["a", "b"], "finish_reasons": ["stop", "length"], "step_rewards": [[1], [0.5]]}`))
	require.NoError(t, err)
	assert.JSONEq(t, `{"completion": "b", "completions": ["b"], "finish_reason": "length", "step_rewards": [0.5]}`, jsonLines(t, rows[1]))
	for row, wanted := range map[string]string{`{"responses": ["a", null]}`: `solution 2 of "responses" is null`,
		`{"responses": ["a"], "finish_reason": []}`: `"finish_reason" has 0 values but "responses" has 1`} {
		_, err = Candidates(rowFrom(t, row))
		requireBadInput(t, err, wanted)
	}
}
