package policy

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/gguf"
	"fullstep/internal/input"
	"fullstep/model"
)

const ggufFile = "model.gguf"

// modelfile has Ollama decode as solve does, where it would sample and penalize repeats.
const modelfile = "FROM ./" + ggufFile + `
PARAMETER temperature 0
PARAMETER repeat_penalty 1
TEMPLATE """%s"""
`

// ggufWriter refuses a model that it cannot write, before any weight is downloaded.
func (c *Checkpoint) ggufWriter() (func(d *device.Device, dir string, p precision) error, error) {
	if c.IsRewardModel() {
		return nil, input.Errorf("--format gguf is for policies, and this is a reward model; leave the flag out")
	}
	var header gguf.Header
	template, templateErr := c.Encoder.OllamaTemplate()
	if err := cmp.Or(c.Config.AddToGGUF(&header), c.Encoder.AddToGGUF(&header, c.Config.Vocabulary), templateErr); err != nil {
		return nil, input.Errorf("--format gguf cannot write %s, because %w; export it without that flag, and give the folder to llama.cpp's convert_hf_to_gguf.py",
			c.Files.Name, err)
	}
	return func(d *device.Device, dir string, p precision) error {
		write := func(w io.Writer) error { return model.ExportGGUF(d, c.Files, w, &header, p.ggufType) }
		if err := disk.WriteFile(filepath.Join(dir, ggufFile), write); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "Modelfile"), fmt.Appendf(nil, modelfile, template), 0o644); err != nil {
			return err
		}
		return c.writeCard(dir, "")
	}, nil
}
