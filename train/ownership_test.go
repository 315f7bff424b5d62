package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoSolutions = `{"question": "1 + 1?", "answer": "2", "completion": "The answer is: 2"}
{"question": "1 + 1?", "answer": "2", "completion": "The answer is: 3"}
`

func TestAnOutputThatIsAnInputIsRefusedByAnyPath(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rows, link, hardLink := filepath.Join(dir, "s.jsonl"), filepath.Join(dir, "link.jsonl"), filepath.Join(dir, "hard.jsonl")
	writeAt(t, rows, twoSolutions)
	require.NoError(t, os.Symlink(rows, link))
	require.NoError(t, os.Link(rows, hardLink))
	for _, out := range []string{rows, link, hardLink, dir + "/missing/../s.jsonl"} {
		for _, reading := range []string{
			"grade --limit 1 --data", "label --shard 0/2 --data", "score --reward-model r --limit 1 --data", "pairs --data", "sample --model m --data",
			"logprobs --model m --data", "solve --candidates", "eval --model m --data other.jsonl --against", "ask --model m --data", "report",
		} {
			assert.Contains(t, refuse(t, reading, rows, "--out", out), "--out would replace", reading)
		}
		assert.Contains(t, refuse(t, "solve --model m --data", rows, "--trace", out), "--trace would replace")
	}
	assert.Equal(t, twoSolutions, read(t, rows))

	fresh := filepath.Join(dir, "new.jsonl")
	assert.Contains(t, refuse(t, "solve --model m --data", rows, "--trace", fresh, "--out", fresh), "a file of its own")
}

func TestAWholeFileOfJSONLinesIsGradedInPlaceAndNoOtherKindIs(t *testing.T) {
	t.Parallel()
	rows := tempPath(t, "s.jsonl")
	writeAt(t, rows, twoSolutions)
	succeed(t, "grade --data", rows, "--out", rows)
	assert.Equal(t, []bool{true, false}, column[bool](t, rows, "correct"))

	writeAt(t, rows, twoSolutions+`{"question": "2 + 2?", "answer": "", "completion": "4"}`)
	assert.Contains(t, refuse(t, "label --data", rows, "--out", rows), "--out would replace", "it would leave a row out")

	table := write(t, "s.csv", "answer,completion", "2,The answer is: 2")
	assert.Contains(t, refuse(t, "grade --data", table, "--out", table), "--out would replace")
}

func TestANewFolderThatHasANameWeWriteIsRefused(t *testing.T) {
	t.Parallel()
	training := func(out string) []any { return []any{"dpo --model", tinyModel(t), "--data", sumPairs(t), "--out", out} }
	run := func(out string) []any { return recipeFlags(t, out) }
	for name, verb := range map[string]func(out string) []any{
		"problems/test.jsonl": run, "report.html": run, "results.json": run, "best/keep.txt": training, "metrics.jsonl": training,
	} {
		out := t.TempDir()
		mine := filepath.Join(out, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(mine), 0o777))
		writeAt(t, mine, "mine")
		assert.Contains(t, refuse(t, verb(out)...), "this verb did not make", name)
		assert.Equal(t, "mine", read(t, mine))
	}
}

func TestEveryVerbThatWritesAFolderRefusesAUsersFileInItsWay(t *testing.T) {
	t.Parallel()
	problems := []any{"--model", tinyModel(t), "--data", sumProblems(t)}
	verbs := [][]any{
		{"sft", problems},
		{"prm --model", tinyModel(t), "--data", labelledSolutions(t)},
		{"demo --tiny --problems 40"},
		{"export --model", tinyModel(t)},
		{"index", write(t, "notes.md", "Herons wade.")},
	}
	for _, algorithm := range []string{"rft", "reinforce", "online-dpo", "grpo", "ppo", "prime", "tree-rl"} {
		verbs = append(verbs, []any{algorithm, problems, shortCompletions})
	}
	for _, verb := range verbs {
		out := t.TempDir()
		writeAt(t, filepath.Join(out, "results.json"), "mine")
		assert.Contains(t, refuse(t, verb, "--out", out), out, verb[0])
		assert.Equal(t, "mine", read(t, out, "results.json"))
	}
}

func TestARunDoesNotReplaceItsOwnInput(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	problems := filepath.Join(out, "problems", "test.jsonl")
	require.NoError(t, os.Mkdir(filepath.Dir(problems), 0o777))
	writeAt(t, problems, twoSolutions)
	assert.Contains(t, refuse(t, recipeFlags(t, out), "--eval-data", problems), "which is read as --eval-data")
}

func TestAUsersFilesAmongUnfinishedWorkAndInAnIndexStay(t *testing.T) {
	t.Parallel()
	rows, out := tempPath(t, "s.jsonl"), tempPath(t, "labelled.jsonl")
	writeAt(t, rows, twoSolutions)
	require.NoError(t, os.Mkdir(out+".partial", 0o777))
	writeAt(t, out+".partial/notes.txt", "mine")
	succeed(t, "label --data", rows, "--out", out)
	assert.Equal(t, "mine", read(t, out+".partial/notes.txt"))
	assert.NoFileExists(t, out+".partial/stage.json")

	index := tempPath(t, "index")
	succeed(t, "index", write(t, "first.md", "Herons wade."), "--out", index)
	notes := filepath.Join(index, "notes.md")
	writeAt(t, notes, "Otters swim.")
	assert.Contains(t, refuse(t, "index", notes, "--out", index), "notes.md")
	assert.Equal(t, "Otters swim.", read(t, notes))
}

func TestTrainingDoesNotWriteWithinItsModel(t *testing.T) {
	t.Parallel()
	model := copyOfTinyModel(t)
	for _, out := range []string{model, filepath.Join(model, "final")} {
		assert.Contains(t, refuse(t, "dpo --model", model, "--data", sumPairs(t), "--out", out), "within the model")
	}
	assert.Contains(t, refuse(t, recipeFlags(t, filepath.Join(model, "final")), "--model", model), "within the model")
	assert.Contains(t, refuse(t, "sample --model", model, "--data", sumProblems(t), "--out", filepath.Join(model, "model.safetensors")), "which is read as --model")
}

func TestRowsAreNotWrittenUnderAnotherFormatsName(t *testing.T) {
	t.Parallel()
	rows := write(t, "s.jsonl", twoSolutions)
	for _, name := range []string{"x.csv", "x.PARQUET", "x.tsv.gz"} {
		assert.Contains(t, refuse(t, "grade --data", rows, "--out", tempPath(t, name)), "end it in .jsonl")
	}
}
