package data_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
)

// readLine reads one row as the verbs do.
func readLine[T any](t *testing.T, line string, parse func(data.Row) (T, error), columns ...string) (record T, err error) {
	path := filepath.Join(t.TempDir(), "rows.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(line), 0o644))
	records, _, err := data.Read(t.Context(), data.Input{Data: path, Columns: columns}, parse)
	if err != nil {
		return record, err
	}
	return records[0], nil
}

func TestTheSetsThatPeopleTrainOnAreReadAsTheyAre(t *testing.T) {
	const listed = "Which?\nA. 8\nB. 1\nC. 11"
	for name, c := range map[string]struct{ line, columns, question, answer, worked string }{
		"verl":           {line: `{"prompt": "q", "reward_model": {"style": "rule", "ground_truth": "42"}}`, question: "q", answer: "42"},
		"a path":         {line: `{"question": "q", "meta": {"golds": [42]}}`, columns: "answer=meta.golds.0", question: "q", answer: "42"},
		"a list of one":  {line: `{"question": "q", "answer": ["42"]}`, question: "q", answer: "42"},
		"OlympiadBench":  {line: `{"question": "q", "solution": ["One way.", "Another."], "final_answer": ["$42$"]}`, question: "q", answer: "$42$", worked: "One way.\nThe answer is: $42$"},
		"MATH":           {line: `{"problem": "q", "solution": "So it is $\\boxed{4}$."}`, question: "q", answer: "4", worked: "So it is $\\boxed{4}$.\nThe answer is: 4"},
		"MATH, mapped":   {line: `{"problem": "q", "solution": "So it is $\\boxed{4}$."}`, columns: "answer=solution", question: "q", answer: "4", worked: "So it is $\\boxed{4}$.\nThe answer is: 4"},
		"a proof":        {line: `{"problem": "q", "solution": "It follows."}`, question: "q"},
		"NuminaMath":     {line: `{"problem": "q", "solution": "It follows.", "answer": "proof"}`, question: "q"},
		"ASDiv":          {line: `{"body": "Two pears.", "question": "How many?", "answer": "2 (pears)"}`, question: "Two pears. How many?", answer: "2 (pears)"},
		"MMLU-Pro":       {line: `{"question": "Which?", "options": ["8", "1", "11"], "answer": "C"}`, question: listed, answer: "C"},
		"MMLU":           {line: `{"question": "Which?", "choices": ["8", "1", "11"], "answer": 2}`, question: listed, answer: "C"},
		"AQuA":           {line: `{"question": "Which?", "options": ["A)8", "B)1", "C)11"], "correct": "C"}`, question: listed, answer: "C"},
		"ARC":            {line: `{"question": "Which?", "choices": {"text": ["8", "1", "11"], "label": ["1", "2", "3"]}, "answerKey": "3"}`, question: listed, answer: "C"},
		"an option":      {line: `{"question": "Which?", "options": [8, 1, 11], "answer": 11}`, question: listed, answer: "(C) 11"},
		"by letter":      {line: `{"question": "Which?", "options": {"A": "8", "B": "1", "C": "11"}, "answer": "C"}`, question: listed, answer: "C"},
		"in columns":     {line: `{"question": "Which?", "A": 8, "B": 1, "C": 11, "D": 3, "answer": "C"}`, question: listed + "\nD. 3", answer: "C"},
		"an index":       {line: `{"question": "Which? (A) 8 (B) 0", "choices": ["8", "0"], "answer": 0}`, question: "Which? (A) 8 (B) 0", answer: "A"},
		"a cell":         {line: `{"question": "Which?", "choices": "[8, 1, 11]", "answer": "2"}`, question: listed, answer: "C"},
		"no option":      {line: `{"question": "Which?", "options": ["8", "1", "11"], "answer": "E"}`, question: listed, answer: "E"},
		"its own id":     {line: `{"problem_id": 7, "question": "Which?", "choices": ["8", "1", "11"], "answer": 2}`, question: listed, answer: "C"},
		"a word":         {line: `{"question": "q", "answer": "proof"}`, question: "q", answer: "proof"},
		"JSON in a cell": {line: `{"prompt": "q", "reward_model": "{\"ground_truth\": \"42\"}"}`, question: "q", answer: "42"},
		"listed":         {line: `{"question": "Which? (A) 8 (B) 1", "options": ["8", "1"], "answer": "B"}`, question: "Which? (A) 8 (B) 1", answer: "B"},
	} {
		problem, err := readLine(t, c.line, data.ParseProblem, strings.Fields(c.columns)...)
		require.NoError(t, err, name)
		assert.Equal(t, []string{c.question, c.answer, c.worked}, []string{problem.Prompt.Question, problem.Answer, problem.Worked}, name)

		var written strings.Builder
		require.NoError(t, data.WriteRows(&written, []data.Row{problem.Row}))
		again, err := readLine(t, written.String(), data.ParseProblem)
		require.NoError(t, err, name)
		assert.Equal(t, problem.Row.Size(), again.Row.Size(), "%s is converted once", name)
	}
}

// Release 5e8d889 trained on these layouts as we do, and its folders hold these digests.
func TestADerivedColumnLeavesTheDigestAlone(t *testing.T) {
	for _, line := range []string{
		`{"problem":"q","solution":"\\boxed{4}","messages":[]}`,
		`{"prompt":"q","completion":"a","label":true}`,
		`{"prompt":"q","chosen":"a","rejected":"b","options":["a","b"]}`,
	} {
		path := filepath.Join(t.TempDir(), "rows.jsonl")
		require.NoError(t, os.WriteFile(path, []byte(line), 0o644))
		_, digest, err := data.Read(t.Context(), data.Input{Data: path}, func(row data.Row) (data.Row, error) { return row, nil })
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("1 rows, sha256 %.8x", sha256.Sum256([]byte(line+"\n"))), digest, line)
	}
}

func TestRowsThatCannotBeReadRightlyAreRefusedByCause(t *testing.T) {
	for line, want := range map[string]string{
		`{"question": "q", "answer": ["1", "2"]}`:                     "a string or a number",
		`{"question": "q", "answer": 1, "rate": NaN}`:                 "NaN",
		`[{"question": "q", "answer": 1, "rate": -Infinity}]`:         "Infinity",
		`{"question": "q", "answer": 1, "chat_template_kwargs": [1]}`: "an object",
	} {
		_, err := readLine(t, line, data.ParseProblem)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnUnpairedRowsLabelIsItsVerdict(t *testing.T) {
	correct, err := readLine(t, `{"prompt": "q", "completion": "a", "label": false}`, func(row data.Row) (correct bool, err error) {
		correct = true
		err = row.Get("correct", &correct)
		return correct, err
	})
	require.NoError(t, err)
	assert.False(t, correct)
}

func TestEveryAssistantsTurnOfAConversationIsASolution(t *testing.T) {
	solution, err := readLine(t, `{"messages": [{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"}, {"role": "user", "content": "3"},`+
		`{"role": "assistant", "content": "4", "weight": 0}, {"role": "user", "content": "5"}, {"role": "assistant", "content": "6"}]}`, data.ParseSolution)
	require.NoError(t, err)
	turns := solution.EarlierTurns()
	require.Len(t, turns, 1)
	assert.Equal(t, data.UserTurn("1"), turns[0].Prompt)
	assert.Equal(t, data.Response{Steps: []string{"2"}, Finished: true, Chat: true}, turns[0].Response)
}

func TestAWeightOfZeroHoldsForTheLastTurnAndInShareGPT(t *testing.T) {
	solution, err := readLine(t, `{"system": "s", "conversations": [{"from": "human", "value": "1"}, {"from": "gpt", "value": "2"},`+
		`{"from": "human", "value": "3"}, {"from": "gpt", "value": "4", "weight": 0}]}`, data.ParseSolution)
	require.NoError(t, err)
	assert.True(t, solution.Untrained())
	assert.Len(t, solution.EarlierTurns(), 1)
}

func TestOneScoreMakesASolutionOneStep(t *testing.T) {
	rows, err := readLine(t, `{"question": "q", "responses": ["a\n\nb", "c\n\nd"], "step_rewards": [[-1.5], [2]]}`, data.Candidates)
	require.NoError(t, err)
	response, err := data.ParseResponse(rows[1])
	require.NoError(t, err)
	rewards, err := data.ParseRewards(rows[1], len(response.Steps))
	require.NoError(t, err)
	assert.Equal(t, []float64{2}, rewards)
}

func TestAFolderOrTableThatWouldBeMisreadIsRefused(t *testing.T) {
	for want, files := range map[string]map[string]string{
		`"test" and "train"`:   {"train-00000-of-00001.jsonl": "{}", "test-00000-of-00001.jsonl": "{}"},
		"save_to_disk":         {"dataset_info.json": "{\n}", "state.json": "{\n}"},
		"bare carriage return": {"rows.csv": "answer,completion\r5,\"Add them.\nIt is 5\"\r8,8"},
	} {
		dir := t.TempDir()
		for name, content := range files {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
		_, err := data.ReadRows(dir, 0)
		assert.ErrorContains(t, err, want)
	}
}

// pyarrow wrote the file.
func TestParquetsValuesAreThoseThatItsTypesDeclare(t *testing.T) {
	rows, err := data.ReadRows("testdata/types.parquet", 0)
	require.NoError(t, err)
	var line strings.Builder
	require.NoError(t, data.WriteRows(&line, rows))
	assert.Equal(t, `{"question":"q","half":1.5,"day":"2024-03-05","when":"2024-03-05T12:30:00","big":9223372036854775808,"small":2147483648,`+
		`"price":"-12.5","nested":{"days":["2024-03-05"]}}`+"\n", line.String())
}
