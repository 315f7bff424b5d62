package policy

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/internal/stored"
	"fullstep/model"
)

// Source names a model, and says how it is prompted.
type Source struct {
	Model   string `free:"" placeholder:"NAME" help:"A hub name, a model's or an adapter's folder, or a finished run's folder."`
	Adapter string `free:"" placeholder:"DIR" help:"A LoRA adapter to put on --model, or on the base that it names."`
	Prompting

	Base string `kong:"-"` // where to look first for an adapter's base, which may have moved
}

// Prompting overrides the prompt that is saved with a model.
type Prompting struct {
	System         string `help:"The system message for problems (default: the one that the model was trained with here, or its chat template's)."`
	PromptTemplate string `help:"The user's turn for problems, with {question} in it (default: the one that the model was trained with here, or one that asks for steps and a last line with the answer)."`
	ChatTemplate   string `free:"" placeholder:"FILE" help:"A Jinja file that replaces the model's chat template."`

	Thinking string `free:"" placeholder:"on|off" help:"Whether a thinking model writes a thought before its reply (default: as it was trained here, or as its chat template has it)."`

	// DefaultTemplate replaces data.DefaultPromptTemplate, for a task such as retrieval that has its own.
	DefaultTemplate string `kong:"-"`
	// Bare puts a question as it is, unless a template is given or saved with the model.
	Bare bool `kong:"-"`
}

// Name is what to call the model in a message, or "" if none is named.
func (s Source) Name() string { return cmp.Or(s.Adapter, s.Model) }

// FromScratch reports whether Model is a configuration file, and so asks for random weights.
func (s Source) FromScratch() bool {
	info, err := os.Stat(s.Model)
	return err == nil && !info.IsDir() && strings.HasSuffix(s.Model, ".json")
}

// Resolve finds the model and reads its small files. It downloads no base weights, so an unsupported
// model is refused quickly.
func (s Source) Resolve(ctx context.Context) (*Checkpoint, error) {
	if s.FromScratch() {
		return nil, input.Errorf("--model %s is a configuration without weights; only sft, run and demo can start from one", s.Model)
	}
	base, adapter := trainedModelIn(s.Model), trainedModelIn(s.Adapter)
	if base != "" && hub.IsAdapter(ctx, base) {
		if adapter != "" {
			return nil, input.Errorf("--model %s is itself an adapter; name its base instead, or merge it first with export", s.Model)
		}
		base, adapter = "", base
	}

	var files model.Source
	var err error
	if adapter != "" {
		if files.Adapter, err = hub.Resolve(ctx, adapter, hub.Adapter); err != nil {
			return nil, err
		}
		config, err := checkpoints.ReadAdapterConfig(files.Adapter)
		if err != nil {
			return nil, err
		}
		if base == "" {
			if base, err = s.findBase(files.Adapter, config.Base); err != nil {
				return nil, err
			}
		}
	}
	if base == "" {
		return nil, input.Errorf("no model was named; pass --model, such as --model HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	if files.Dir, err = hub.Resolve(ctx, base, hub.WithoutWeights); err != nil {
		return nil, err
	}
	files.Name = base
	if disk.Exists(base) {
		if files.Name, err = filepath.Abs(base); err != nil {
			return nil, err
		}
	}

	checkpoint, err := ReadCheckpoint(files, s.Prompting)
	if err != nil {
		return nil, err
	}
	checkpoint.toDownload = base
	if s.Adapter != "" && s.Model != "" {
		checkpoint.baseWeights = "" // the user has chosen the base
	}
	return checkpoint, nil
}

// trainedModelIn lets a run's folder stand for the model that it trained.
func trainedModelIn(name string) string {
	final := filepath.Join(name, stored.Final)
	if name != "" && disk.Exists(final) && !disk.Exists(filepath.Join(name, model.ConfigFile)) {
		return final
	}
	return name
}
