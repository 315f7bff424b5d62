package policy

import (
	_ "embed"
	"encoding/json"
	"path/filepath"
	"strings"
	"text/template"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/card"
	"fullstep/internal/disk"
	"fullstep/internal/stored"
	"fullstep/model"
)

//go:embed card.md
var cardText string

var cardTemplate = template.Must(template.New(card.File).Funcs(template.FuncMap{
	// A JSON string is one in YAML and Python too, and has no line break that could end a block of code.
	"quoted": func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	},
}).Parse(cardText))

// cardContent is what a model card says.
type cardContent struct {
	Licence    string // the base's
	GGUF       bool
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

// writeCard describes the model that is in dir. Without settings of its own, it tells how the checkpoint came about.
func (c *Checkpoint) writeCard(dir, settings string) error {
	content := cardContent{
		Licence:    card.Read(c.Files.Dir).Metadata().Licence,
		GGUF:       disk.Exists(filepath.Join(dir, ggufFile)),
		Base:       c.Files.Name,
		OnHub:      c.Files.Name != "" && !filepath.IsAbs(c.Files.Name),
		Adapter:    disk.Exists(filepath.Join(dir, checkpoints.AdapterWeights)),
		Format:     c.Format,
		Reward:     c.Reward,
		RewardHead: disk.Exists(filepath.Join(dir, model.RewardHeadFile)),
		Implicit:   c.Reward != nil && c.Reward.Beta > 0,
		StopIDs:    c.Encoder.StopIDs(),
	}
	isCopy := settings == "" && disk.Exists(filepath.Join(c.ownDir(), metadataFile))
	if isCopy && c.Files.Adapter == "" && !content.Adapter { // of a whole model, whose own card names its base
		content.Base = card.Read(c.Files.Dir).Metadata().Base
		content.OnHub = content.Base != ""
	}
	if content.OnHub {
		content.Base, _, _ = strings.Cut(content.Base, "@") // the hub takes no revision there
	} else {
		content.Base = filepath.Base(strings.TrimSuffix(content.Base, string(filepath.Separator)+stored.Final))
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
	written := card.Card{Opening: text.String(), Sections: map[string]string{card.Settings: settings}}
	if isCopy {
		written.Sections = card.Read(c.ownDir()).Sections
	}
	return written.Write(dir)
}
