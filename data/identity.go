package data

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// ID names a problem by its prompt. It is a hash of Key, and the same in every file and release.
func (p Prompt) ID() string {
	sum := sha256.Sum256([]byte(p.Key()))
	return hex.EncodeToString(sum[:8])
}

// UserText is the prompt without its system message and any assistant's turns.
func (p Prompt) UserText() string {
	text := p.Question + p.Text
	for _, message := range p.Messages {
		if message.Role == roleUser {
			text += message.Content
		}
	}
	return text
}

// Normalized is UserText without case or white space. Its ID finds a problem again in a file that
// another tool wrote.
func (p Prompt) Normalized() Prompt {
	return Prompt{Text: strings.Join(strings.Fields(strings.ToLower(p.UserText())), "")}
}
