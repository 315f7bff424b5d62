package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/charset"
	"fullstep/internal/disk"
	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/model"
)

const (
	metadataFormat    = 1
	metadataFile      = "fullstep.json"
	adapterConfigFile = "adapter_config.json"
	generationFile    = "generation_config.json"
)

// Checkpoint is a model's files, found and checked, without its weights in memory.
type Checkpoint struct {
	Files   model.Source
	Config  model.Config
	Format  data.Format
	Encoder *data.Encoder

	Reward        *RewardInfo   // nil unless it was trained here as a reward model
	RefinePrompts RefinePrompts // those that it was trained with
	TrainedOn     ProblemSet

	// Conversational means that it was trained here, and only on prompts that were used as they were, without the Format's wording.
	Conversational bool

	toDownload  string // the name of a base whose weights have yet to be fetched
	baseWeights string // the fingerprint of the base that the adapter was trained on
}

// RewardInfo is what a reward model must be used with.
type RewardInfo struct {
	Kind            string        `json:"kind"` // the name of a prm.Kind
	Steps           data.StepRule `json:"steps"`
	Prompt          string        `json:"prompt,omitempty"`           // for a kind that answers in words
	RationaleTokens int           `json:"rationale_tokens,omitempty"` // the most that it writes before a label
	Beta            float64       `json:"beta,omitempty"`             // that turns an implicit reward model's log-ratios into logits
}

// metadata is what the files of transformers and peft have no place for.
type metadata struct {
	Format         int           `json:"format"`
	Conversational bool          `json:"conversational,omitempty"`
	System         string        `json:"system"`
	PromptTemplate string        `json:"prompt_template"`
	Thinking       string        `json:"thinking,omitempty"`
	BaseWeights    string        `json:"base_weights,omitempty"` // since a folder's name may come to mean another base
	Reward         *RewardInfo   `json:"reward_model,omitempty"`
	RefinePrompts  RefinePrompts `json:"refine_prompts,omitzero"`
}

// ReadCheckpoint reads the configuration, the saved prompt and the tokenizer of local files.
// An adapter's outrank its base's, and prompting outranks both.
func ReadCheckpoint(files model.Source, prompting Prompting) (*Checkpoint, error) {
	config, err := model.ReadConfig(filepath.Join(files.Dir, model.ConfigFile))
	if err != nil {
		return nil, err
	}
	folderOf := func(file string) string {
		if files.Adapter != "" && disk.Exists(filepath.Join(files.Adapter, file)) {
			return files.Adapter
		}
		return files.Dir
	}
	saved, err := readMetadata(folderOf(metadataFile))
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Files: files, Config: config, Reward: saved.Reward, RefinePrompts: saved.RefinePrompts, baseWeights: saved.BaseWeights}
	c.Conversational = saved.Conversational
	if c.TrainedOn, err = readProblemSet(folderOf(trainedOnFile)); err != nil {
		return nil, err
	}
	if c.Format, err = prompting.over(saved); err != nil {
		return nil, err
	}
	if c.Encoder, err = newEncoder(folderOf("tokenizer.json"), files.Dir, c.Format); err != nil {
		return nil, err
	}
	if !c.Encoder.WritesTextWithin(config.Vocabulary) {
		return nil, input.Errorf(`%s: the tokenizer has %d ids but "vocab_size" is %d; check that the files belong together`,
			files.Dir, c.Encoder.VocabSize(), config.Vocabulary)
	}
	return c, nil
}

// newEncoder reads the tokenizer in dir. If that is an adapter's folder without a generation config, as peft
// saves one, the stop ids are the base's. An encoder reads one folder, so it is given one of links to both.
func newEncoder(dir, base string, format data.Format) (*data.Encoder, error) {
	encoder, err := data.NewEncoder(dir, format) // first as it is, so that an error names the user's folder
	if err != nil || dir == base || disk.Exists(filepath.Join(dir, generationFile)) {
		return encoder, err
	}
	targets := map[string]string{generationFile: base, model.ConfigFile: base}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		targets[entry.Name()] = dir
	}
	joined, err := os.MkdirTemp("", "fullstep-tokenizer-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(joined) }() // only links
	for name, folder := range targets {
		target, err := filepath.Abs(filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		if err := os.Symlink(target, filepath.Join(joined, name)); err != nil {
			return nil, err
		}
	}
	return data.NewEncoder(joined, format)
}

func readMetadata(dir string) (metadata, error) {
	saved := metadata{Format: metadataFormat} // a file written by hand need not give one
	path := filepath.Join(dir, metadataFile)
	if err := disk.ReadJSON(path, &saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return saved, err
	}
	return saved, checkpoints.CheckFormat(path, saved.Format, metadataFormat)
}

// over lays the overrides over a saved prompt.
func (p Prompting) over(saved metadata) (data.Format, error) {
	format := data.Format{
		System:         cmp.Or(p.System, saved.System),
		Thinking:       cmp.Or(p.Thinking, saved.Thinking),
		PromptTemplate: cmp.Or(p.PromptTemplate, saved.PromptTemplate, data.DefaultPromptTemplate),
	}
	if format.PromptTemplate == data.DefaultPromptTemplate {
		format.PromptTemplate = cmp.Or(p.DefaultTemplate, data.DefaultPromptTemplate)
	}
	if p.Bare && p.PromptTemplate == "" && saved.PromptTemplate == "" {
		format.PromptTemplate = data.BarePromptTemplate
	}
	if p.ChatTemplate == "" {
		return format, nil
	}
	stored, err := os.ReadFile(p.ChatTemplate)
	if err != nil {
		return format, input.Errorf("--chat-template: %w; name a file of Jinja text", err)
	}
	format.ChatTemplate = string(stored)
	return format, charset.CheckTemplate(p.ChatTemplate, stored)
}

// Download fetches the base weights, unless they are here already. It refuses an adapter whose base
// has changed since it was trained.
func (c *Checkpoint) Download(ctx context.Context) error {
	if c.toDownload == "" {
		return nil
	}
	dir, err := hub.Resolve(ctx, c.toDownload, hub.WithWeights)
	if err != nil {
		return err
	}
	if c.baseWeights != "" {
		same, err := holdsBase(dir, c.baseWeights)
		if err != nil {
			return err
		}
		if !same {
			return input.Errorf("%s was trained on other weights than %s now holds; name the right base with --model, and the adapter with --adapter",
				c.Files.Adapter, c.Files.Name)
		}
	}
	c.Files.Dir = dir
	c.toDownload = ""
	return nil
}

// IsRewardModel reports whether the model scores solutions, where a policy writes them.
func (c *Checkpoint) IsRewardModel() bool { return c.Reward != nil || c.HasRewardHead() }

// HasRewardHead reports whether the model has a scalar head for steps.
func (c *Checkpoint) HasRewardHead() bool {
	return c.Config.HasOwnHead() || disk.Exists(filepath.Join(c.ownDir(), model.RewardHeadFile))
}

// ownDir is the adapter's folder if there is one, and else the base's.
func (c *Checkpoint) ownDir() string { return cmp.Or(c.Files.Adapter, c.Files.Dir) }

// Save writes all but the weights into dir, where model.Save has put those: the tokenizer, the prompt,
// the problems trained on and a model card. The card quotes settings, which may be empty.
func (c *Checkpoint) Save(dir, settings string) error {
	if err := c.Encoder.Save(dir); err != nil {
		return err
	}
	if err := dropPenalties(filepath.Join(dir, generationFile)); err != nil {
		return err
	}
	if err := c.TrainedOn.write(dir); err != nil {
		return err
	}
	saved := metadata{
		Format:         metadataFormat,
		Conversational: c.Conversational,
		System:         c.Format.System,
		PromptTemplate: c.Format.PromptTemplate,
		Thinking:       c.Format.Thinking,
		Reward:         c.Reward,
		RefinePrompts:  c.RefinePrompts,
	}
	if disk.Exists(filepath.Join(dir, checkpoints.AdapterWeights)) {
		var err error
		if saved.BaseWeights, err = hashBase(c.Files.Dir); err != nil {
			return err
		}
	}
	if err := disk.WriteJSON(filepath.Join(dir, metadataFile), saved); err != nil {
		return err
	}
	return c.writeCard(dir, settings)
}

// penalties are the settings of a generation config that change even greedy text. Nothing here applies them.
var penalties = []string{"repetition_penalty", "presence_penalty", "frequency_penalty", "no_repeat_ngram_size"}

// dropPenalties keeps transformers and vLLM from applying the base's penalties to a model that was trained without them.
func dropPenalties(path string) error {
	var settings map[string]json.RawMessage
	if err := disk.ReadJSON(path, &settings); err != nil {
		return err
	}
	for _, name := range penalties {
		delete(settings, name)
	}
	return disk.WriteJSON(path, settings)
}
