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

// Write leaves out where files are on this machine, since a card is published.
func (c Card) Write(dir string) error {
	text := c.Opening
	for _, heading := range headings {
		body := strings.TrimSpace(strings.ReplaceAll(withoutFolders(c.Sections[heading]), "\r", ""))
		if body != "" {
			text += "\n## " + heading + "\n\n" + indent + strings.ReplaceAll(body, "\n", "\n"+indent) + "\n"
		}
	}
	return disk.WriteFile(filepath.Join(dir, File), func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// folders matches those before a file's name, in a path from the root, the home or a parent. A folder's name may be two words.
var folders = regexp.MustCompile(`(?m)(^|[\s"'=])((~|\.\.)/|/[^\s/"']+/)([^\s/"']+/|\w+ \w+/)*`)

func withoutFolders(text string) string { return folders.ReplaceAllString(text, "$1") }

// Licence is the one that the card's metadata names, or "".
func (c Card) Licence() string {
	parts := strings.SplitN(c.Opening, "---", 3)
	var metadata struct {
		License string `yaml:"license"`
	}
	if len(parts) < 3 || strings.TrimSpace(parts[0]) != "" || yaml.Unmarshal([]byte(parts[1]), &metadata) != nil {
		return ""
	}
	return metadata.License
}
