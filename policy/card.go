package policy

import (
	_ "embed"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/model"
)

const (
	cardFile        = "README.md"
	settingsHeading = "\n## Settings\n\n"
	codeIndent      = "    " // unlike a fence, no text of the user's can end it
)

//go:embed card.md
var cardText string

var cardTemplate = template.Must(template.New(cardFile).Funcs(template.FuncMap{
	// A JSON string is one in YAML and Python too, and has no line break that could end a block of code.
	"quoted": func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	},
}).Parse(cardText))

// card is what a model card says.
type card struct {
	Base       string
	OnHub      bool
	Adapter    bool
	Format     data.Format
	Reward     *RewardInfo
	RewardHead bool
	Implicit   bool
	EndID      int32
	StopIDs    []int32
}

// writeCard describes the model that is in dir.
func (c *Checkpoint) writeCard(dir, settings string) error {
	content := card{
		Base:       c.Files.Name,
		OnHub:      c.Files.Name != "" && !filepath.IsAbs(c.Files.Name),
		Adapter:    disk.Exists(filepath.Join(dir, checkpoints.AdapterWeights)),
		Format:     c.Format,
		Reward:     c.Reward,
		RewardHead: disk.Exists(filepath.Join(dir, model.RewardHeadFile)),
		Implicit:   c.Reward != nil && c.Reward.Beta > 0,
		StopIDs:    c.Encoder.StopIDs(),
	}
	if content.OnHub {
		content.Base, _, _ = strings.Cut(content.Base, "@") // the hub takes no revision there
	}
	if content.RewardHead || content.Implicit {
		probe, err := c.Encoder.Encode(data.Prompt{Question: "?"}, data.Response{Steps: []string{"!"}, Finished: true})
		if err != nil {
			return err
		}
		content.EndID = probe.IDs[len(probe.IDs)-1]
	}
	var text strings.Builder
	if err := cardTemplate.Execute(&text, content); err != nil {
		return err
	}
	if settings != "" {
		text.WriteString(settingsHeading)
	}
	for line := range strings.Lines(strings.ReplaceAll(settings, "\r", "")) {
		text.WriteString(codeIndent + line)
	}
	return disk.WriteFile(filepath.Join(dir, cardFile), func(w io.Writer) error {
		_, err := io.WriteString(w, text.String())
		return err
	})
}

// cardSettings finds the training settings again in a card that was written here.
func (c *Checkpoint) cardSettings() string {
	text, _ := os.ReadFile(filepath.Join(c.ownDir(), cardFile)) // a card can do without them
	_, block, found := strings.Cut(string(text), settingsHeading)
	if !found || !disk.Exists(filepath.Join(c.ownDir(), metadataFile)) {
		return ""
	}
	var settings strings.Builder
	for line := range strings.Lines(block) {
		settings.WriteString(strings.TrimPrefix(line, codeIndent))
	}
	return settings.String()
}
