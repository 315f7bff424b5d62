package data

import (
	"bytes"
	"compress/gzip"
	"os"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/input"
)

func gzipped(t *testing.T, content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.String()
}

func rewritten(t *testing.T, name, content string) string {
	rows, err := collectRows(strings.NewReader(content), name, 0)
	require.NoError(t, err, name)
	var standard []Row
	for _, row := range rows {
		own, err := Standardize(row)
		require.NoError(t, err, name)
		standard = append(standard, own...)
	}
	return jsonLines(t, standard...)
}

func TestATableAsPeopleSaveItGivesTheCleanFilesRows(t *testing.T) {
	const (
		clean  = "question,answer,correct,labels\n\"a, \"\"b\"\"\nc\",007,true,\"[1,0]\"\nZoë?,\"[1,2]\",,\n"
		wanted = `{"question":"a, \"b\"\nc","answer":"007","correct":true,"labels":[1,0]}` + "\n" + `{"question":"Zoë?","answer":"[1,2]","correct":null,"labels":null}` + "\n"
	)
	for name, content := range map[string]string{
		"clean.csv":      clean,
		"misnamed.csv":   wanted,
		"stdin":          clean,
		"packed.csv.gz":  gzipped(t, clean),
		"packed.jsonl":   gzipped(t, wanted),
		"excel.CSV":      "\ufeffsep=;\r\nMy \"sums\", 2024;;;\r\n;;;\r\n Question ;ANSWER;Correct;labels;\r\n\"a, \"\"b\"\"\r\nc\";007;TRUE;[1,0];\r\n;;;\r\nZoë?;[1,2]\r\n",
		"unquoted.tsv":   "question\tanswer\tcorrect\tlabels\n\"a, \"\"b\"\"\nc\"\t007\t1\t[1,0]\nZoë?\t[1,2]\t\t\n",
		"capitals.jsonl": strings.ReplaceAll(wanted, `"question"`, `"Question"`),
	} {
		assert.Equal(t, wanted, rewritten(t, name, content), name)
	}
	assert.Equal(t, `{"question":"nan","answer":null}`+"\n", rewritten(t, "f.csv", "question,answer\nnan,#DIV/0!\n"))
	assert.Equal(t, `{"body":"x; y; z","result":"1"}`+"\n", rewritten(t, "own.csv", "Title\nbody,result\nx; y; z,1\n"))
}

func TestAmbiguousTablesNameTheLineAndTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"question,answer\nq,1\na, b,2\n":               "f.csv:3: there are 3 cells",
		"question;answer\nq;1,5\n":                     `f.csv:2: the answer "1,5" may have a decimal comma`,
		"question,answer\n\"q,1\nr,2\n":                "f.csv:2: extraneous or missing",
		"question,answer,answer\n":                     `f.csv:1: the header has "answer" twice`,
		"question,answer\ncaf\xe9,1\n":                 "f.csv:2: the text is not valid UTF-8",
		"question,answer\n":                            "f.csv: no rows",
		"question,answer\rq,1\r":                       "f.csv:1: its lines end in a bare carriage return",
		"question\tanswer\n\"Hi,\" he said\t3\nq\t4\n": `f.csv:2: a cell opens with a "`,
		"PK\x03\x04":                                   "f.csv is a workbook",
	} {
		_, err := collectRows(strings.NewReader(content), "f.csv", 0)
		requireBadInput(t, err, want)
	}
}

func TestParquetFromPyArrowKeepsItsListsMessagesAndNulls(t *testing.T) {
	const wanted = `{"question":"a \"b\", c","answer":7,"score":0.5,"completions":["x\n","y"],"labels":[true,null],"prompt":[{"content":"hi","role":"user"}]}` + "\n"
	rows, err := ReadRows("testdata/pyarrow.parquet", 0)
	require.NoError(t, err)
	require.Len(t, rows, 2)
	assert.Equal(t, wanted, jsonLines(t, rows[0]))
	for _, name := range []string{"answer", "score", "labels", "prompt"} {
		assert.True(t, rows[1].IsNull(name), name)
	}
	content, err := os.ReadFile("testdata/pyarrow.parquet")
	require.NoError(t, err)
	rows, err = collectRows(strings.NewReader(gzipped(t, string(content))), "stdin", 1)
	require.NoError(t, err)
	assert.Equal(t, wanted, jsonLines(t, rows...))
}

func TestParquetTextMustBeUTF8ButAnImageNeedNot(t *testing.T) {
	type record struct {
		Image []byte   `parquet:"image"`
		Notes []string `parquet:"notes,list"`
	}
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, []record{{Image: []byte("\x89PNG")}, {Notes: []string{"caf\xe9"}}}))
	_, err := collectRows(&file, "f.parquet", 0)
	requireBadInput(t, err, `f.parquet:2: the text in "notes" is not valid UTF-8`)
}

func TestOtherTrainersLayoutsBecomeOurs(t *testing.T) {
	const user, reply = `{"role":"user","content":"q"}`, `[{"role":"assistant","content":"a"}]`
	for row, wanted := range map[string]string{
		`{"instruction": "Add.", "input": "1 2", "output": 3}`:                                          `"prompt":[{"role":"user","content":"Add.\n\n1 2"}],"completion":[{"role":"assistant","content":"3"}]`,
		`{"instruction": "q", "input": "", "output": "a", "answer": 1}`:                                 `"solution":"a","answer":1,"question":"q"`,
		`{"instruction": "q", "system": "s", "chosen": "a", "rejected": "b"}`:                           `"prompt":[{"role":"system","content":"s"},` + user + `],"chosen":` + reply,
		`{"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]}`:           `{"messages":[` + user + "," + reply[1:],
		`{"conversations": [{"from": "human", "value": "q"}], "chosen": {"from": "gpt", "value": "a"}}`: `{"prompt":[` + user + `],"chosen":` + reply,
	} {
		assert.Contains(t, rewritten(t, "f.jsonl", row), wanted)
	}
}

func TestFullStepDPOsResponsesArePairedByTheirRewards(t *testing.T) {
	rows, err := collectRows(strings.NewReader(`{"prompt": "q", "responses": ["Step 1: a\nb", "Step 1: c\nThe answer is: 2", "d"], "rewards": [0, 1, 0], "rewards_list": [[0.1, 0.2], [0.8, 0.9], [0]]}`), "f", 0)
	require.NoError(t, err)
	rows, err = PairsIn(rows[0])
	require.NoError(t, err)
	require.Len(t, rows, 2)
	pair, err := ParsePair(rows[0])
	require.NoError(t, err)
	assert.Equal(t, [][]float64{{0.8, 0.9}, {0.1, 0.2}}, [][]float64{pair.ChosenRewards, pair.RejectedRewards})
	assert.Equal(t, []string{"Step 1: a\n", "b"}, pair.Rejected.Steps)
}

func TestAMappingLosesNoColumn(t *testing.T) {
	row := NewRow().With("prompt", "p").With("body", "q").With("answer", "long").With("result", 4)
	mapped, err := Mapping{"question=body", "answer=result"}.apply(row)
	require.NoError(t, err)
	assert.Equal(t, `{"original_prompt":"p","body":"q","original_answer":"long","result":4,"question":"q","answer":4}`+"\n", jsonLines(t, mapped))
	again, err := Mapping{"question=body", "answer=result"}.apply(mapped)
	require.NoError(t, err)
	assert.Equal(t, mapped, again)
	rows, err := Mapping{"answer=Gold", "labels=marks"}.ReadRows(putFile(t, t.TempDir(), "f.csv", "Gold,marks,verdict\n#N/A,[1],correct\n"), 0)
	require.NoError(t, err)
	assert.Contains(t, jsonLines(t, rows...), `"verdict":"correct","answer":null,"labels":[1]}`)
	_, err = Mapping{"solution=werk"}.apply(row)
	requireBadInput(t, err, `no "werk" column`)
}

func TestARowPastTheLimitIsRefused(t *testing.T) {
	endless := `{"a": "` + strings.Repeat("x", longestRow)
	for _, content := range []string{endless, "[" + endless} {
		_, err := collectRows(strings.NewReader(content), "f.jsonl", 0)
		requireBadInput(t, err, "f.jsonl:1: the row is longer than 64 MiB")
	}
}

func FuzzRows(f *testing.F) {
	for _, seed := range []string{`{"a": [1, {"b": "c"}]}`, `[{"instruction": "q"}, {"conversations": []}]`, "t\nquestion;answer\n\"a\";1", "\xff\xfe{\x00}\x00", "\x1f\x8b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		rows, err := collectRows(strings.NewReader(content), "f", 0)
		for i := 0; i < len(rows) && err == nil; i++ {
			_, err = Standardize(rows[i])
		}
		require.True(t, err == nil || input.IsBad(err), err)
	})
}
