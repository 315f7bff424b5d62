package data_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/data"
)

// Users' files hold these IDs, and folds are assigned by them. Each is the start of: printf KEY | sha256sum
func TestAPromptsIDNeverChanges(t *testing.T) {
	assert.Equal(t, "0a2c00a591721783", data.Prompt{Question: "What is 2+2?"}.ID()) // question:What is 2+2?
	assert.Equal(t, "e2ced9c95e9d4938", data.Prompt{Text: "2+2="}.ID())             // text:2+2=
	assert.Equal(t, "e552cf41170e157b", data.UserTurn("Hi").ID())                   // messages:4:user2:Hi
}

func TestANormalizedPromptIsTheUsersWordsAlone(t *testing.T) {
	chat := data.Prompt{Messages: []data.Message{{Role: "system", Content: "Be brief."}, {Role: "user", Content: "Two and\nTWO?"}}}
	for _, prompt := range []data.Prompt{chat, {Question: "two and two ?"}, {Text: " Two\tand two?"}} {
		assert.Equal(t, data.Prompt{Text: "twoandtwo?"}, prompt.Normalized())
	}
}
