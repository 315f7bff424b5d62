package tokenizer

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// TestMain fixes rapid's seed. A flag on the command line still overrides it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var fragments = []string{
	" ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\u0085", "\u2028", "\u200b", "\x1c", "\x7f",
	"the", " the", "then", "The", " answer", "aaaa", "a", "I", "'s", "'S", "'ll", "'LL", "'re", "'ſ", "'", "’s",
	"1", "12", "1234", " 2", "٣", "²", "½", "Ⅷ", ".", ",", "...", "$", "=", " =", `\frac{`, "}", "~", "_",
	"é", "e\u0301", "\u0301", "ß", "ﬁ", "한", "\u1112\u1161\u11ab", "中文", " ки", "🙂", "👩‍🔬", "\uFFFD",
	"<end>", "<end", "<start>", "<think>", "<", ">",
}

func textOf(pieces []string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 24), func(parts []string) string { return strings.Join(parts, "") })
}

var awkwardText = textOf(fragments)

var testSpecials = []string{"<end>", "<start>"}

func sampleTexts() []string {
	var texts []string
	for seed := range 400 {
		texts = append(texts, awkwardText.Example(seed))
	}
	return texts
}

// byteLevelFile learns its merges from whole texts, so that they reach across the places where a
// pattern cuts, and a wrong cut shows in the ids.
func byteLevelFile(t *testing.T) file {
	content, err := Train(nil, 258, testSpecials)
	require.NoError(t, err)
	var f file
	require.NoError(t, json.Unmarshal(content, &f))
	learnMerges(&f, spellBytes, func(string) bool { return true })
	return f
}

func metaspaceFile(allowed func(token string) bool) file {
	f := file{Version: "1.0", Model: model{Type: "BPE", Unknown: "<unk>", ByteFallback: true, FuseUnknown: true, Vocabulary: vocabulary{}}}
	for _, token := range append(slices.Clone(testSpecials), "<unk>") {
		f.AddedTokens = append(f.AddedTokens, addedToken{ID: addToken(&f, token), Content: token, Special: true})
	}
	for value := range 256 {
		addToken(&f, fallbackToken(byte(value)))
	}
	for _, r := range "▁abcdefghijklmnopqrstuvwxyzTI0123456789.,$='<>é中" {
		addToken(&f, string(r))
	}
	learnMerges(&f, func(text string) string { return strings.ReplaceAll(text, " ", "▁") }, allowed)
	f.Decoder = &component{Type: "Sequence", Decoders: []*component{
		{Type: "Replace", Pattern: pattern{String: "▁"}, Content: " "}, {Type: "ByteFallback"}, {Type: "Fuse"},
	}}
	return f
}

func addToken(f *file, token string) int32 {
	if _, known := f.Model.Vocabulary[token]; !known {
		f.Model.Vocabulary[token] = int32(len(f.Model.Vocabulary))
	}
	return f.Model.Vocabulary[token]
}

// learnMerges joins the sample's neighbours as they come: pairs first, then longer runs.
func learnMerges(f *file, spell func(string) string, allowed func(token string) bool) {
	texts := sampleTexts()
	for length := 2; length <= 5; length++ {
		for _, text := range texts {
			runes := []rune(spell(text))
			for i := 0; i+length <= len(runes); i++ {
				left, right := string(runes[i:i+length/2]), string(runes[i+length/2:i+length])
				_, hasLeft := f.Model.Vocabulary[left]
				_, hasRight := f.Model.Vocabulary[right]
				if _, known := f.Model.Vocabulary[left+right]; hasLeft && hasRight && !known && allowed(left+right) {
					addToken(f, left+right)
					f.Model.Merges = append(f.Model.Merges, merge{left, right})
				}
			}
		}
	}
}

const (
	gpt4oPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|` +
		`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|` +
		`\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwen35Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// testKinds returns a small tokenizer.json with the pipeline of each supported family.
func testKinds(t *testing.T) map[string][]byte {
	byteLevel := func(useRegex, addSpace bool) *component {
		return &component{Type: "ByteLevel", AddPrefixSpace: &addSpace, TrimOffsets: new(true), UseRegex: &useRegex}
	}
	splitBy := func(expression string) *component {
		return &component{Type: "Sequence", PreTokenizers: []*component{
			{Type: "Split", Pattern: pattern{Regex: expression}, Behavior: "Isolated", Invert: new(false)}, byteLevel(false, false),
		}}
	}
	metaspace := func(scheme string, split bool) *component {
		return &component{Type: "Metaspace", Replacement: "▁", PrependScheme: scheme, Split: &split}
	}
	bytes := byteLevelFile(t)
	marks := metaspaceFile(func(token string) bool { return !strings.Contains(strings.TrimLeft(token, "▁"), "▁") })
	phrases := metaspaceFile(func(string) bool { return true })
	kinds := map[string][]byte{}
	add := func(name string, f file, normalizer, preTokenizer *component) {
		f.Normalizer, f.PreTokenizer = normalizer, preTokenizer
		f.Model.IgnoreMerges = name == "llama3"
		f.AddedTokens = append(slices.Clone(f.AddedTokens), addedToken{ID: int32(len(f.Model.Vocabulary)), Content: "<think>"})
		content, err := json.Marshal(f)
		require.NoError(t, err)
		kinds[name] = content
	}
	add("smollm2", bytes, nil, bytes.PreTokenizer)
	add("gpt2 with a leading space", bytes, nil, byteLevel(true, true))
	add("llama3", bytes, nil, splitBy(llama3Pattern))
	add("qwen", bytes, &component{Type: "NFC"}, splitBy(qwenPattern))
	add("another pattern", bytes, nil, splitBy(`\p{Lu}?\p{Ll}+|\p{N}{2}|\s+(?!\S)`))
	add("llama2", marks, &component{Type: "Sequence", Normalizers: []*component{
		{Type: "Prepend", Prepend: "▁"}, {Type: "Replace", Pattern: pattern{String: " "}, Content: "▁"},
	}}, nil)
	for name, expression := range map[string]string{"granite4 and olmo3": llama3Pattern, "phi4": gpt4oPattern} {
		keepMatches := splitBy(expression)
		keepMatches.PreTokenizers[0].Behavior = "Removed"
		keepMatches.PreTokenizers[0].Invert = new(true)
		add(name, bytes, nil, keepMatches)
	}
	add("qwen3.5", bytes, &component{Type: "NFC"}, splitBy(qwen35Pattern))
	gemma := phrases
	gemma.AddedTokens = append(slices.Clone(gemma.AddedTokens), addedToken{ID: gemma.Model.Vocabulary["▁▁"], Content: "▁▁"})
	add("gemma3", gemma, &component{Type: "Replace", Pattern: pattern{String: " "}, Content: "▁"},
		&component{Type: "Split", Pattern: pattern{String: " "}, Behavior: "MergedWithPrevious", Invert: new(false)})
	add("mistral", marks, nil, metaspace("first", false))
	add("metaspace with phrases", phrases, nil, metaspace("always", false))
	add("metaspace that splits", phrases, nil, metaspace("always", true))
	return kinds
}

func idsOf(tokens []Token) []int32 {
	ids := []int32{}
	for _, token := range tokens {
		ids = append(ids, token.ID)
	}
	return ids
}
