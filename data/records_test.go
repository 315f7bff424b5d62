package data

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProblemsGiveTheirAnswerAndReferenceSolution(t *testing.T) {
	for columns, want := range map[string][2]string{
		`"answer": " 7 "`:                  {"7", ""},
		`"answer": -123456789012345678901`: {"-123456789012345678901", ""},
		`"answer": null, "solution": "s"`:  {"", ""},
		`"answer": ""`:                     {"", ""},
		`"answer": "#### 5"`:               {"5", ""},
		`"answer": "4/2 = <<4/2=2>>2 < 3.\nSo <<2-5=-3>>-3.\n#### -3\n"`: {"-3", "4/2 = 2 < 3.\nSo -3.\nThe answer is: -3"},
		`"answer": 2, "solution": "So $\\boxed{2}$.\n"`:                  {"2", "So $\\boxed{2}$.\nThe answer is: 2"},
		`"answer": 2, "solution": "So.\nThe answer is: 2"`:               {"2", "So.\nThe answer is: 2"},
	} {
		problem, err := ParseProblem(rowFrom(t, `{"prompt": "q", `+columns+`}`))
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{problem.Answer, problem.Worked}, columns)
		assert.Equal(t, Prompt{Question: "q"}, problem.Prompt)
		answer, err := ParseAnswer(rowFrom(t, `{`+columns+`}`))
		require.NoError(t, err)
		assert.Equal(t, want[0], answer)
	}
}

func TestColumnsDecideWhetherAStringIsAQuestion(t *testing.T) {
	question, text := Prompt{Question: "q"}, Prompt{Text: "q"}
	for columns, want := range map[string][2]Prompt{
		`"prompt": "q"`:                  {text, text},
		`"prompt": "q", "answer": "1"`:   {question, text},
		`"prompt": "q", "problem_id": 0`: {question, question},
		`"prompt": "q", "prefix": ""`:    {question, question},
		`"question": "q"`:                {question, question},
		`"problem": "q", "prompt": null`: {question, question},
		`"prompt": [{"role": "user", "content": [{"type": "text", "text": "q"}]}], "answer": 1`: {userSays("q"), userSays("q")},
	} {
		row := rowFrom(t, `{"completion": "a", "chosen": "a", "rejected": "b", `+columns+`}`)
		solution, err := ParseSolution(row)
		require.NoError(t, err)
		pair, err := ParsePair(row)
		require.NoError(t, err)
		assert.Equal(t, want, [2]Prompt{solution.Prompt, pair.Prompt}, columns)
	}
}

func TestDifferentPromptsHaveDifferentKeys(t *testing.T) {
	prompts := []Prompt{
		{Question: "a"}, {Text: "a"}, userSays("a"), userSays("a\nuser: b"), userSays("auserb"),
		{Messages: []Message{{"user", "a"}, {"user", "b"}}}, {Messages: []Message{{"use", "ra"}}},
	}
	keys := map[string]bool{userSays("a").Key(): true}
	for _, prompt := range prompts {
		keys[prompt.Key()] = true
	}
	assert.Len(t, keys, len(prompts))
}

const (
	askedTurn = `{"role": "user", "content": "q"}`
	rightTurn = `{"role": "assistant", "content": "a\nb"}`
	wrongTurn = `{"role": "assistant", "content": "c"}`
)

func TestResponsesInEveryForm(t *testing.T) {
	for object, want := range map[string]Response{
		`{"completion": "a\nb"}`:                                     {Steps: []string{"a\n", "b"}, Finished: true},
		`{"completion": "a b", "completions": ["a ", "b"]}`:          {Steps: []string{"a ", "b"}, Finished: true},
		`{"completions": ["a", "b\n", "c"]}`:                         {Steps: []string{"a\n", "b\n", "c"}, Finished: true},
		`{"completion": "a", "finish_reason": "length"}`:             {Steps: []string{"a"}},
		`{"completion": "", "completions": []}`:                      {Steps: []string{""}, Finished: true},
		`{"completion": "a", "finish_reason": "MAX_TOKENS"}`:         {Steps: []string{"a"}},
		`{"completion": "", "finish_reason": "length"}`:              {},
		`{"completion": [` + rightTurn + `]}`:                        chatReply("a\n", "b"),
		`{"messages": [` + askedTurn + `,` + rightTurn + `]}`:        chatReply("a\n", "b"),
		`{"messages": [` + rightTurn + `], "completions": ["a\nb"]}`: chatReply("a\nb"),
	} {
		response, err := ParseResponse(rowFrom(t, object))
		require.NoError(t, err)
		assert.Equal(t, want, response, object)
	}
	solution, err := ParseSolution(rowFrom(t, `{"messages": [`+askedTurn+`,`+rightTurn+`]}`))
	require.NoError(t, err)
	assert.Equal(t, userSays("q"), solution.Prompt)
}

func TestSoftLabelsAreNotRounded(t *testing.T) {
	labels, err := ParseLabels(rowFrom(t, `{"labels": [true, 0.75, false]}`), 3)
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 0.75, 0}, labels)
}

func TestPairsInEveryForm(t *testing.T) {
	conversations := `"chosen": [` + askedTurn + `,` + rightTurn + `], "rejected": [` + askedTurn + `,` + wrongTurn + `]`
	chat := Pair{Prompt: userSays("q"), Chosen: chatReply("a\n", "b"), Rejected: chatReply("c")}
	for columns, want := range map[string]Pair{
		`"prompt": [` + askedTurn + `], "chosen": [` + rightTurn + `], "rejected": [` + wrongTurn + `]`: chat,
		conversations:                     chat,
		`"prompt": "q", ` + conversations: chat,
		`"chosen": "It is é", "rejected": "It is è"`: {
			Prompt: Prompt{Text: "It is"},
			Chosen: Response{Steps: []string{" é"}, Finished: true}, Rejected: Response{Steps: []string{" è"}, Finished: true},
		},
		`"prompt": "q", "initial_reason_steps": "Step 1:", "chosen": " a", "rejected": " b"`: {
			Prompt: Prompt{Question: "q"},
			Chosen: Response{Prefix: "Step 1:", Steps: []string{" a"}}, Rejected: Response{Prefix: "Step 1:", Steps: []string{" b"}},
		},
		`"prompt": "q", "chosen": "ab", "chosen_steps": ["a", "b"], "chosen_step_rewards": [0, -2], "rejected": "c", "rejected_finish_reason": "length"`: {
			Prompt: Prompt{Text: "q"}, ChosenRewards: []float64{0, -2},
			Chosen: Response{Steps: []string{"a", "b"}, Finished: true}, Rejected: Response{Steps: []string{"c"}},
		},
	} {
		want.Row = rowFrom(t, "{"+columns+"}")
		pair, err := ParsePair(want.Row)
		require.NoError(t, err)
		assert.Equal(t, want, pair, columns)
	}
}

func TestBadRecordsNameTheLineAndTheCause(t *testing.T) {
	problem := func(row Row) error { _, err := ParseProblem(row); return err }
	solution := func(row Row) error { _, err := ParseSolution(row); return err }
	labels := func(row Row) error { _, err := ParseLabels(row, 2); return err }
	pair := func(row Row) error { _, err := ParsePair(row); return err }
	for _, test := range []struct {
		parse         func(Row) error
		columns, want string
	}{
		{problem, `"question": "q", "target": 1`, `no "answer" column (found: "question", "target")`},
		{problem, `"answer": 1`, `no "prompt" or "question" or "problem" column`},
		{problem, `"question": "", "answer": 1`, `"question" is empty`},
		{problem, `"question": "q", "answer": [1, 2]`, `"answer" is [1,2]; make it a string or a number`},
		{problem, `"prompt": [], "answer": 1`, `"prompt" is []`},
		{problem, `"prompt": [{"from": "human"}], "answer": 1`, `message 1 of "prompt" needs a "role"`},
		{problem, `"prompt": [{"role": "user", "content": [{"type": "image"}]}], "answer": 1`, `message 1 of "prompt"`},
		{solution, `"prompt": "q"`, `no "completion"`},
		{solution, `"messages": [` + askedTurn + `]`, `"messages" ends with a turn of "user"`},
		{solution, `"prompt": "q", "completion": "a\nb", "completions": ["a", "b"]`, `"completions" does not rejoin to "completion"`},
		{solution, `"prompt": "q", "completion": "a", "completions": ["", "a"]`, `step 1 of "completions" is empty`},
		{labels, `"labels": [1]`, `"labels" has 1 values but the completion has 2 steps`},
		{labels, `"labels": [1, -1]`, `value 2 of "labels" is -1`},
		{labels, `"labels": [1, "+"]`, `value 2 of "labels" is "+"`},
		{pair, `"prompt": "q", "chosen": "a"`, `no "rejected" column`},
		{pair, `"chosen": "a", "rejected": "b"`, `no "prompt"`},
		{pair, `"prompt": "q", "chosen": "a", "rejected": [` + wrongTurn + `]`, `one of "chosen" and "rejected" is a string`},
		{pair, `"chosen": [` + askedTurn + `,` + rightTurn + `], "rejected": [` + wrongTurn + `]`, `"chosen" and "rejected" differ before`},
		{pair, `"prompt": "q", "chosen": "a\nb", "rejected": "c", "chosen_step_rewards": [1]`, `"chosen_step_rewards" has 1 values but "chosen" has 2 steps`},
	} {
		requireBadInput(t, test.parse(rowFrom(t, "\n{"+test.columns+"}")), "rows.jsonl:2: "+test.want)
	}
}

func TestPublicProblemSetsParse(t *testing.T) {
	for name, wantUnanswered := range map[string]int{
		"gsm8k/test.jsonl": 0, "math500/test500.jsonl": 0, "aime24/test.jsonl": 0, "ocw/test.jsonl": 0, "gaokao2023en/test.jsonl": 2,
	} {
		rows, err := ReadRows(publicData(t, name), 0)
		require.NoError(t, err)
		unanswered := 0
		for _, row := range rows {
			problem, err := ParseProblem(row)
			require.NoError(t, err)
			if problem.Answer == "" {
				unanswered++
			}
			if strings.HasPrefix(name, "gsm8k") {
				steps := SplitSteps(problem.Worked)
				require.Equal(t, "The answer is: "+problem.Answer, steps[len(steps)-1], row.Place())
				require.NotContains(t, problem.Worked, "<<", row.Place())
			}
		}
		assert.Equal(t, wantUnanswered, unanswered, name)
	}
}
