package data

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func jsonLines(t require.TestingT, rows ...Row) string {
	var out strings.Builder
	require.NoError(t, WriteRows(&out, rows))
	return out.String()
}

func TestUnknownColumnsPassThroughInOrder(t *testing.T) {
	row := rowFrom(t, `{"z": 12345678901234567890123, "a<": {"y": 1.50, "x": [null, "\u00e9 <b>"]}, "old": 1, "gone": 2}`)
	changed := row.With("old", "a < b").With("new", []Message{{"user", "&"}}).Without("gone", "absent")
	assert.Equal(t, `{"z":12345678901234567890123,"a<":{"y":1.50,"x":[null,"\u00e9 <b>"]},"old":"a < b","new":[{"role":"user","content":"&"}]}`+"\n",
		jsonLines(t, changed))
	assert.Contains(t, jsonLines(t, row), `"old":1,"gone":2}`, "the original is unchanged")
	assert.Equal(t, "rows.jsonl:1", changed.Place())
}

func TestCopiesOfARowDoNotShareANewColumn(t *testing.T) {
	row := rowFrom(t, `{"a": 1, "b": 2, "c": 3}`).Without("b", "c")
	first, second := row.With("x", 1), row.With("y", 2)
	assert.Equal(t, "{\"a\":1,\"x\":1}\n{\"a\":1,\"y\":2}\n", jsonLines(t, first, second))
}

func TestNullCountsAsAbsent(t *testing.T) {
	row := rowFrom(t, `{"a": null, "b": 0}`)
	assert.False(t, row.Has("a"))
	assert.True(t, row.Has("b"))
	requireBadInput(t, row.Get("a", new(int)), `rows.jsonl:1: "a" is null`)
	requireBadInput(t, row.Get("b", new(string)), `rows.jsonl:1: "b" is 0; make it string`)
	requireBadInput(t, row.Get("c", new(int)), `no "c" column (found: "a", "b")`)
}

func TestANonFiniteValueIsNotWritten(t *testing.T) {
	assert.ErrorContains(t, WriteRows(io.Discard, []Row{NewRow().With("reward", math.NaN())}), `cannot write "reward"`)
}

func TestRowsAgreeWithTheStandardDecoder(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`["\\:,{}\[\] \n]{0,6}`))
	objects := rapid.SliceOfN(rapid.MapOf(text, rapid.SliceOfN(rapid.MapOfN(text, text, 0, 2), 0, 2)), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		want := objects.Draw(t, "objects")
		array, err := json.MarshalIndent(want, "", " ")
		require.NoError(t, err)
		rows, err := collectRows(strings.NewReader(string(array)), "array", 0)
		require.NoError(t, err)
		rows, err = collectRows(strings.NewReader(jsonLines(t, rows...)), "lines", 0)
		require.NoError(t, err)
		require.Len(t, rows, len(want))
		for i, row := range rows {
			require.Len(t, slices.Collect(row.columns.all()), len(want[i]))
			for name, value := range want[i] {
				var got []map[string]string
				require.NoError(t, row.Get(name, &got))
				require.Equal(t, value, got)
			}
		}
	})
}

func TestEncodingsAndLayoutsGiveTheSameRowsAndLines(t *testing.T) {
	const lines = "\r\n{\"a\": \"é🙂\"}\r\n \r\n{\"a\": 2}"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(lines)
		require.NoError(t, err)
		return encoded
	}
	for name, content := range map[string]string{
		"plain": lines, "marked": "\uFEFF" + lines, "array": "[\n{\"a\":\n \"é🙂\"},\n{\"a\": 2}\n]\n",
		"little": utf16(unicode.LittleEndian, unicode.UseBOM), "big": utf16(unicode.BigEndian, unicode.UseBOM),
	} {
		path := putFile(t, t.TempDir(), name, content)
		rows, err := ReadRows(path, 0)
		require.NoError(t, err, name)
		assert.Equal(t, "{\"a\":\"é🙂\"}\n{\"a\":2}\n", jsonLines(t, rows...), name)
		assert.Equal(t, []string{path + ":2", path + ":4"}, []string{rows[0].Place(), rows[1].Place()})
	}
}

// Run folders hold digests of these bytes.
func TestValuesAreWrittenAsTheyWereSpelled(t *testing.T) {
	const (
		read    = `{"\u0061\ud83d": ["\ud83d", "\uDE00\/\u00E9é", "<` + "\u2028" + `"], "b": {"\u0063": -0.10E+2}}`
		written = `{"a` + "\uFFFD" + `":["\ud83d","\uDE00\/\u00E9é","<` + "\u2028" + `"],"b":{"\u0063":-0.10E+2}}` + "\n"
	)
	assert.Equal(t, written, jsonLines(t, rowFrom(t, read)))
	assert.Equal(t, written, jsonLines(t, rowFrom(t, "["+read+"]")))
}

func TestDeepNestingIsRefused(t *testing.T) {
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	rowFrom(t, nested(10_000))
	for _, content := range []string{"{}\n" + nested(10_001), "[{},\n" + nested(10_001) + "]"} {
		_, err := collectRows(strings.NewReader(content), "f", 0)
		requireBadInput(t, err, "f:2: broken JSON (exceeded max depth)")
	}
}

func TestUTF16WithoutAMarkIsRefused(t *testing.T) {
	for name, text := range map[string]string{"f.jsonl": `{"a": 1}`, "f.json": `[{"a": 1}]`, "f.csv": "question,answer\nq,1\n"} {
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			content, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(text)
			require.NoError(t, err)
			for _, name := range []string{name, "stdin"} {
				_, err = collectRows(strings.NewReader(content), name, 0)
				requireBadInput(t, err, name+":1: the text has zero bytes, so it is damaged or is UTF-16 without a byte order mark")
			}
		}
	}
}

func TestALimitStopsReading(t *testing.T) {
	for _, start := range []string{"{\"a\": 1}\n{\"a\": 2}\n", `[{"a": 1}, {"a": 2},`} {
		rows, err := collectRows(io.MultiReader(strings.NewReader(start), iotest.ErrReader(errors.New("read too far"))), "f", 2)
		require.NoError(t, err)
		assert.Len(t, rows, 2)
	}
}

func TestADashReadsStandardInput(t *testing.T) {
	file, err := os.Open(putFile(t, t.TempDir(), "piped", `{"a": 1}`))
	require.NoError(t, err)
	defer func(original *os.File) {
		os.Stdin = original
		require.NoError(t, file.Close())
	}(os.Stdin)
	os.Stdin = file
	rows, err := ReadRows("-", 0)
	require.NoError(t, err)
	assert.Equal(t, "stdin:1", rows[0].Place())
}

func TestBadFilesNameTheLineAndTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 "f: no rows",
		" [ ]\n":                           "f: no rows",
		"{}\n\n{\"a\": 1":                  "f:3: broken JSON",
		"{}\n{\"a\": NaN}":                 "f:2: broken JSON",
		"{} {}":                            "f:1: broken JSON",
		"{}\n[1]":                          `f:2: "[1]" is not a JSON object`,
		"{}\n{\"a\": \"\xe9\"}":            "f:2: the text is not valid UTF-8",
		`{"a": 1, "\u0061": 2}`:            `f:1: the key "a" appears twice`,
		`{"m": [{"role": 1, "role": 2}]}`:  `f:1: the key "role" appears twice`,
		"[{},\n{\n\"a\": 1,\n\"b\": x\n}]": "f:4: broken JSON",
		"[{},\n{\"a\": \"b},\n{}]":         "f:2: broken JSON",
		"[{},\n{\"a\":":                    "f:2: the file ends inside",
		"[{},\n]":                          `f:2: "" is not a JSON object`,
		"[{}]\n[{}]":                       "f:2: more follows",
		"\x1f\x8b\x08\x00":                 "f cannot be read to its end",
		"PAR1\x15":                         "f cannot be read to its end",
	} {
		_, err := collectRows(strings.NewReader(content), "f", 0)
		requireBadInput(t, err, want)
	}
	dir := t.TempDir()
	for path, want := range map[string]string{
		putFile(t, dir, "f.txt", "prose\n"): "not a JSON object", dir: "is a folder", dir + "/absent": "no such file",
	} {
		_, err := ReadRows(path, 0)
		requireBadInput(t, err, want)
	}
}
