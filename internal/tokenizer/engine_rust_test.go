//go:build hftokenizers

package tokenizer

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/daulet/tokenizers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"fullstep/internal/hub"
)

func TestGoAndRustGiveTheSameIDs(t *testing.T) {
	kinds := testKinds(t)
	kinds["stripping tokens"] = bytes.Replace(kinds["mistral"], []byte(`"lstrip":false,"rstrip":false`), []byte(`"lstrip":true,"rstrip":true`), 1)
	trained, err := Train(sampleTexts(), 400, testSpecials)
	require.NoError(t, err)
	kinds["trained here"] = trained
	for name, content := range kinds {
		t.Run(name, func(t *testing.T) { compareEngines(t, content) })
	}
}

func TestGoAndRustGiveTheSameIDsForSmolLM2(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads a tokenizer")
	}
	dir, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.WithoutWeights)
	require.NoError(t, err)
	content, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	require.NoError(t, err)
	compareEngines(t, content)
}

// compareEngines holds both engines to the library reading the file unaided.
func compareEngines(t *testing.T, content []byte) {
	library, err := tokenizers.FromBytes(content)
	require.NoError(t, err)
	defer func() { require.NoError(t, library.Close()) }()
	native, err := newWithEngine(content, nil, newNativeEngine)
	require.NoError(t, err)
	rust, err := New(content)
	require.NoError(t, err)
	// These ranges have not changed between the Unicode versions of the two.
	random := rapid.StringMatching(`[\x01-\x{036F}\x{0410}-\x{044F}\x{2000}-\x{205F}\x{4E00}-\x{4E40}]{0,20}`)
	rapid.Check(t, func(t *rapid.T) {
		text := textOf(append(slices.Clone(fragments), "▁", "<|im_end|>")).Draw(t, "awkward") + random.Draw(t, "random")
		want := []int32{}
		for _, id := range library.EncodeWithOptions(text, false).IDs {
			want = append(want, int32(id))
		}
		require.Equal(t, want, idsOf(native.Encode(text, Options{})))
		require.Equal(t, want, idsOf(rust.Encode(text, Options{})))

		continued := Options{Continues: true, Literal: always}
		ids := idsOf(native.Encode(text, continued))
		require.Equal(t, ids, idsOf(rust.Encode(text, continued)))
		require.Equal(t, native.Decode(ids), rust.Decode(ids))
	})
}

func TestRustReadsUnigramAndKeepsLiteralTextOrdinary(t *testing.T) {
	tokenizer, err := New([]byte(`{
		"added_tokens": [{"id": 1, "content": "<e>", "special": true}],
		"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
		"decoder": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
		"model": {"type": "Unigram", "unk_id": 0,
			"vocab": [["?", 0], ["<e>", 0], ["▁a", -1], ["<", -2], ["e", -2], [">", -2], ["▁", -3], ["a", -3]]}}`))
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 1}, idsOf(tokenizer.Encode("a<e>", Options{})))
	assert.Equal(t, []int32{2, 3, 4, 5}, idsOf(tokenizer.Encode("a<e>", Options{Literal: always})))
	assert.Equal(t, " a<e>", tokenizer.Decode([]int32{2, 1}))
}
