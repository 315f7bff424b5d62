package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// file is the part of tokenizer.json that this package reads or writes.
type file struct {
	Version       string       `json:"version"`
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component   `json:"normalizer"`
	PreTokenizer  *component   `json:"pre_tokenizer"`
	PostProcessor *component   `json:"post_processor"`
	Decoder       *component   `json:"decoder"`
	Model         model        `json:"model"`
}

type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

type model struct {
	Type          string     `json:"type"`
	Unknown       string     `json:"unk_token,omitempty"`
	SubwordPrefix string     `json:"continuing_subword_prefix,omitempty"`
	WordSuffix    string     `json:"end_of_word_suffix,omitempty"`
	FuseUnknown   bool       `json:"fuse_unk"`
	ByteFallback  bool       `json:"byte_fallback"`
	IgnoreMerges  bool       `json:"ignore_merges"`
	Vocabulary    vocabulary `json:"vocab"`
	Merges        []merge    `json:"merges"`
}

// component is a normalizer, pre-tokenizer, post-processor or decoder. Type says which fields count.
type component struct {
	Type string `json:"type"`

	Normalizers   []*component `json:"normalizers,omitempty"`
	PreTokenizers []*component `json:"pretokenizers,omitempty"`
	Processors    []*component `json:"processors,omitempty"`
	Decoders      []*component `json:"decoders,omitempty"`

	Pattern          pattern `json:"pattern,omitzero"`
	Content          string  `json:"content,omitempty"`
	Prepend          string  `json:"prepend,omitempty"`
	Behavior         string  `json:"behavior,omitempty"`
	Invert           *bool   `json:"invert,omitempty"`
	IndividualDigits *bool   `json:"individual_digits,omitempty"`
	AddPrefixSpace   *bool   `json:"add_prefix_space,omitempty"`
	TrimOffsets      *bool   `json:"trim_offsets,omitempty"`
	UseRegex         *bool   `json:"use_regex,omitempty"`
	Replacement      string  `json:"replacement,omitempty"`
	PrependScheme    string  `json:"prepend_scheme,omitempty"`
	Split            *bool   `json:"split,omitempty"`

	Single        []templatePiece          `json:"single,omitempty"`
	SpecialTokens map[string]templateToken `json:"special_tokens,omitempty"`
}

type pattern struct {
	String string `json:"String,omitempty"`
	Regex  string `json:"Regex,omitempty"`
}

type templatePiece struct {
	SpecialToken *struct {
		Name string `json:"id"`
	} `json:"SpecialToken"`
}

type templateToken struct {
	IDs []int32 `json:"ids"`
}

// flatten lists a component's parts in order, with sequences opened.
func (c *component) flatten() []*component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []*component{c}
	}
	var parts []*component
	for _, child := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders) {
		parts = append(parts, child.flatten()...)
	}
	return parts
}

func (f *file) startIDs() []int32 {
	var ids []int32
	for _, processor := range f.PostProcessor.flatten() {
		for _, piece := range processor.Single {
			if piece.SpecialToken == nil {
				break
			}
			ids = append(ids, processor.SpecialTokens[piece.SpecialToken.Name].IDs...)
		}
	}
	return ids
}

func flagOr(flag *bool, absent bool) bool {
	if flag == nil {
		return absent
	}
	return *flag
}

type vocabulary map[string]int32

// UnmarshalJSON also reads Unigram's form, a list of [token, score] in the order of the ids.
func (v *vocabulary) UnmarshalJSON(content []byte) error {
	if content[0] != '[' {
		return json.Unmarshal(content, (*map[string]int32)(v))
	}
	var entries [][1]string
	if err := json.Unmarshal(content, &entries); err != nil {
		return err
	}
	*v = make(vocabulary, len(entries))
	for id, entry := range entries {
		(*v)[entry[0]] = int32(id)
	}
	return nil
}

type merge [2]string

// UnmarshalJSON reads ["left", "right"] and the older "left right".
func (m *merge) UnmarshalJSON(content []byte) error {
	if content[0] == '[' {
		return json.Unmarshal(content, (*[2]string)(m))
	}
	var joined string
	if err := json.Unmarshal(content, &joined); err != nil {
		return err
	}
	left, right, found := strings.Cut(joined, " ")
	if !found {
		return fmt.Errorf("the merge %q is not two tokens", joined)
	}
	*m = merge{left, right}
	return nil
}
