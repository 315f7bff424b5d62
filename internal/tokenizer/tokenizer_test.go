package tokenizer

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"
)

func always(int) bool { return true }

func TestEachTokenEndsWhereItsTextEnds(t *testing.T) {
	for name, content := range testKinds(t) {
		tokenizer, err := New(content)
		require.NoError(t, err)
		normalize := func(text string) string { return text }
		if strings.HasPrefix(name, "qwen") {
			normalize = norm.NFC.String
		}
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			text := textOf(append(slices.Clone(fragments), "\x00")).Draw(t, "text")
			text = strings.ReplaceAll(text, "<think>", "") // some kinds put a space after an added token
			tokens := tokenizer.Encode(text, Options{Continues: true, Literal: always})
			require.Equal(t, normalize(text), tokenizer.Decode(idsOf(tokens)))
			for i, token := range tokens {
				require.False(t, tokenizer.addedByID[token.ID].Special, "literal text became a special token")
				decoded := tokenizer.Decode(idsOf(tokens[:i+1]))
				if normalize(text) == text && utf8.ValidString(text[:token.End]) && !strings.Contains(decoded, "\uFFFD") {
					require.Equal(t, text[:token.End], decoded)
				}
			}
		}))
	}
}

func TestOffsetsCountTheTextBeforeNormalization(t *testing.T) {
	tokenizer, err := New(testKinds(t)["qwen"])
	require.NoError(t, err)
	tokens := tokenizer.Encode("e\u0301e\u030112", Options{})
	require.Equal(t, idsOf(tokenizer.Encode("éé12", Options{})), idsOf(tokens))
	assert.Equal(t, []int{7, 8}, []int{tokens[len(tokens)-2].End, tokens[len(tokens)-1].End})
}

func TestScannersAgreeWithTheirPatterns(t *testing.T) {
	for name, expression := range map[string]string{"gpt2": gpt2Pattern, "llama3": llama3Pattern, "qwen": qwenPattern} {
		fast, err := patternSplitter(expression)
		require.NoError(t, err)
		defined, err := regexpSplitter(expression)
		require.NoError(t, err)
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			text := awkwardText.Draw(t, "awkward") + rapid.String().Draw(t, "any") + rapid.SampledFrom([]string{"", "\xff ", " "}).Draw(t, "end")
			text = strings.ReplaceAll(text, "ſ", "s") // regexp2 does not fold it; the Rust library does
			require.Equal(t, defined(nil, text), fast(nil, text))
		}))
	}
}

func TestMergingAgreesWithThePlainAlgorithm(t *testing.T) {
	f := byteLevelFile(t)
	ranks := map[merge]int{}
	for rank, parts := range f.Model.Merges {
		ranks[parts] = rank
	}
	words, err := newBPE(&f.Model, true)
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		word := awkwardText.Draw(t, "word")
		parts := strings.Split(spellBytes(word), "")
		for {
			best, bestRank := -1, len(ranks)
			for i := 0; i+1 < len(parts); i++ {
				if rank, known := ranks[merge{parts[i], parts[i+1]}]; known && rank < bestRank {
					best, bestRank = i, rank
				}
			}
			if best < 0 {
				break
			}
			parts = slices.Replace(parts, best, best+2, parts[best]+parts[best+1])
		}
		want := []int32{}
		for _, part := range parts {
			want = append(want, f.Model.Vocabulary[part])
		}
		require.Equal(t, want, idsOf(words.encode(word)))
	})
}

func TestOnlySpecialTokensCanBeLiteral(t *testing.T) {
	tokenizer, err := New(testKinds(t)["qwen"])
	require.NoError(t, err)
	think, _ := tokenizer.ID("<think>")
	ids := idsOf(tokenizer.Encode("<think><end><end>", Options{Literal: func(offset int) bool { return offset < 12 }}))
	assert.Equal(t, think, ids[0])
	assert.Equal(t, len(ids)-1, slices.Index(ids, 0))
}

func TestLeadingSpaceFollowsTheScheme(t *testing.T) {
	kinds := testKinds(t)
	for name, want := range map[string]string{"llama2": " a<end> a", "mistral": " a<end>a", "llama3": "a<end>a"} {
		tokenizer, err := New(kinds[name])
		require.NoError(t, err)
		assert.Equal(t, want, tokenizer.Decode(idsOf(tokenizer.Encode("a<end>a", Options{}))), name)
	}
}

func TestOtherKindsPointAtTheBuildTag(t *testing.T) {
	for _, content := range []string{
		`{"model": {"type": "Unigram", "vocab": [["a", -1.5]]}}`,
		`{"model": {"type": "WordPiece", "vocab": {"a": 0}}}`,
		`{"normalizer": {"type": "Lowercase"}, "model": {"type": "BPE", "vocab": {"a": 0}}}`,
		`{"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "BPE", "vocab": {"a": 0}}}`,
	} {
		_, err := newWithEngine([]byte(content), nil, newNativeEngine)
		assert.ErrorContains(t, err, "-tags hftokenizers", content)
	}
}

func TestTrainingJoinsTheCommonestPairFirstAndNoDigits(t *testing.T) {
	content, err := Train([]string{"ab ab ab cd cd 12 12 12 12 xy"}, 1000, nil)
	require.NoError(t, err)
	var f file
	require.NoError(t, json.Unmarshal(content, &f))
	// ab occurs three times. " c", cd and " ab" occur twice, and ties go to the lowest ids.
	assert.Equal(t, []merge{{"a", "b"}, {"Ġ", "c"}, {"Ġ", "ab"}, {"Ġc", "d"}}, f.Model.Merges)
}

func TestTrainingIgnoresOrderAndKeepsToItsSize(t *testing.T) {
	texts := sampleTexts()
	forward, err := Train(texts, 300, testSpecials)
	require.NoError(t, err)
	slices.Reverse(texts)
	backward, err := Train(texts, 300, testSpecials)
	require.NoError(t, err)
	assert.Equal(t, string(forward), string(backward))
	tokenizer, err := New(forward)
	require.NoError(t, err)
	assert.Equal(t, 300, tokenizer.Size())
	_, err = Train(texts, 257, testSpecials)
	assert.ErrorContains(t, err, "258 or more")
}
