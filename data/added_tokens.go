package data

import (
	"encoding/json"
	"maps"
	"slices"
)

// addedToken is an entry of tokenizer.json's "added_tokens".
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// withAddedTokens gives tokenizer.json the added tokens that only the other files list, as transformers does.
// Qwen3-Base keeps <think> there. A file that has them all stays as it is.
func withAddedTokens(contents map[string][]byte) ([]byte, error) {
	var config struct {
		ByID map[int]addedToken `json:"added_tokens_decoder"`
	}
	_ = json.Unmarshal(contents[tokenizerConfigFile], &config) // the reader of its other settings reports a fault
	if older := contents[addedTokensFile]; older != nil && len(config.ByID) == 0 {
		var byContent map[string]int
		if err := json.Unmarshal(older, &byContent); err != nil {
			return nil, err
		}
		config.ByID = map[int]addedToken{}
		for content, id := range byContent {
			config.ByID[id] = addedToken{Content: content}
		}
	}
	var own struct {
		Tokens []addedToken `json:"added_tokens"`
	}
	if len(config.ByID) == 0 || json.Unmarshal(contents[tokenizerFile], &own) != nil { // as does the tokenizer
		return contents[tokenizerFile], nil
	}

	listed := len(own.Tokens)
	for _, id := range slices.Sorted(maps.Keys(config.ByID)) {
		token := config.ByID[id]
		token.ID = id
		if !slices.ContainsFunc(own.Tokens, func(other addedToken) bool { return other.ID == id || other.Content == token.Content }) {
			own.Tokens = append(own.Tokens, token)
		}
	}
	if len(own.Tokens) == listed {
		return contents[tokenizerFile], nil
	}
	return withSettings(contents[tokenizerFile], NewRow().With("added_tokens", own.Tokens))
}
