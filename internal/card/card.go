// Package card reads and edits a model card: the README.md in a model's folder.
package card

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"fullstep/internal/disk"
)

// File is a card's name.
const File = "README.md"

// The headings of the sections that say how a model came about, in their order at the card's end.
const (
	Results  = "Results"
	Command  = "Command"
	Settings = "Settings"
)

var headings = []string{Results, Command, Settings}

const indent = "    " // of a block of code; unlike a fence, no text of the user's can end it

// Card is a card's text. Sections has the text of each of the headings above that it has.
type Card struct {
	Opening  string
	Sections map[string]string
}

// Read gives an empty card if dir has none.
func Read(dir string) Card {
	content, _ := os.ReadFile(filepath.Join(dir, File))
	c := Card{Opening: string(content), Sections: map[string]string{}}
	for _, heading := range slices.Backward(headings) {
		before, block, found := strings.Cut(c.Opening, "\n## "+heading+"\n\n"+indent)
		if found {
			c.Opening = before
			c.Sections[heading] = strings.ReplaceAll(block, "\n"+indent, "\n")
		}
	}
	return c
}

// Write leaves out where files are on this machine, and the secrets in addresses, since a card is published.
func (c Card) Write(dir string) error {
	text := c.Opening
	for _, heading := range headings {
		body := strings.TrimSpace(strings.ReplaceAll(withoutPrivate(c.Sections[heading]), "\r", ""))
		if body != "" {
			text += "\n## " + heading + "\n\n" + indent + strings.ReplaceAll(body, "\n", "\n"+indent) + "\n"
		}
	}
	return disk.WriteFile(filepath.Join(dir, File), func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// pathStart is that of a path from the root, the home or a parent.
const pathStart = `(?:~/|\.\./|(?:file://)?/[^\s/"']+/)`

// private matches what is left out, after a part that stays.
var private = []*regexp.Regexp{
	regexp.MustCompile(`(?m)(: |- |['"])` + pathStart + `(?:[^\n"']*/)?`), // the folders of a whole value, whose names may have spaces
	regexp.MustCompile(`(?m)(^|[\s=])` + pathStart + `(?:[^\s/"']+/)*`),   // those of a word in a command
	regexp.MustCompile(`(https?://)[^\s/"']*@`),                           // a user and a password
	regexp.MustCompile(`(https?://[^\s?"']*)\?[^\s"']*`),                  // a query, which may hold a key
}

func withoutPrivate(text string) string {
	for _, pattern := range private {
		text = pattern.ReplaceAllString(text, "$1")
	}
	return text
}

// Metadata is a part of what stands between a card's first two lines of dashes.
type Metadata struct {
	Licence string `yaml:"license"`
	Base    string `yaml:"base_model"`
}

// Metadata has "" for what the card does not give as one name.
func (c Card) Metadata() (m Metadata) {
	if parts := strings.SplitN(c.Opening, "---", 3); len(parts) == 3 && strings.TrimSpace(parts[0]) == "" {
		_ = yaml.Unmarshal([]byte(parts[1]), &m) // it still fills in the fields that it can
	}
	return m
}
