package hub

import (
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/stored"
)

const (
	wholeWeights = "model.safetensors"
	shardIndex   = "model.safetensors.index.json"
	ownMetadata  = "fullstep.json"
)

var (
	optionalFiles = []string{
		"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
		"chat_template.jinja", "chat_template.json", "generation_config.json",
	}
	// Only a repository with ownMetadata is asked for these.
	ownFiles = []string{"reward_head.safetensors", "trained_on.json"}
	// Repositories without tokenizer.json have its parts instead.
	tokenizerParts = []string{"vocab.json", "merges.txt", "tokenizer.model"}
	shardPattern   = regexp.MustCompile(`^\w[\w.-]*\.safetensors$`)
)

// A getter puts one file into the snapshot, and reports whether the repository has it.
type getter func(file string) (found bool, err error)

// choose gets every wanted file, the small ones first so that a wrong name costs little.
// The cache and the network are asked through this one function, so they agree on what is complete.
func (r *repository) choose(get getter) error {
	if err := r.chooseIn("", r.want, get); err != nil {
		return err
	}
	if !exists(filepath.Join(r.snapshot(), ownMetadata)) || r.want == WithoutWeights {
		return nil
	}
	// An implicit reward model has the model that it started from in a folder of its own.
	for _, want := range []Files{Adapter, WithWeights} {
		found, err := get(path.Join(stored.Reference, want.config()))
		if err != nil {
			return err
		}
		if found {
			return r.chooseIn(stored.Reference, want, get)
		}
	}
	return nil
}

func (f Files) config() string {
	if f == Adapter {
		return "adapter_config.json"
	}
	return "config.json"
}

// chooseIn gets the model or adapter in one folder of the repository, which is "" for its top.
func (r *repository) chooseIn(folder string, want Files, getFromTop getter) error {
	get := func(file string) (bool, error) { return getFromTop(path.Join(folder, file)) }
	if err := r.require(get, want.config(), "check that it is the right kind of repository: --model takes a transformers model or a peft adapter, --adapter only an adapter"); err != nil {
		return err
	}
	hasTokenizer, err := get("tokenizer.json")
	if err != nil {
		return err
	}
	trainedHere, err := get(ownMetadata)
	if err != nil {
		return err
	}
	files := optionalFiles
	if !hasTokenizer {
		files = slices.Concat(files, tokenizerParts)
	}
	if trainedHere {
		files = slices.Concat(files, ownFiles)
	}
	for _, file := range files {
		if _, err := get(file); err != nil {
			return err
		}
	}
	switch want {
	case Adapter:
		return r.require(get, "adapter_model.safetensors", "save the adapter again as safetensors")
	case WithWeights:
		return r.chooseWeights(folder, get)
	}
	return nil
}

func (r *repository) chooseWeights(folder string, get getter) error {
	if found, err := get(wholeWeights); found || err != nil {
		return err
	}
	if err := r.require(get, shardIndex, "nor has it model.safetensors, so choose a model with safetensors weights"); err != nil {
		return err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := disk.ReadJSON(filepath.Join(r.snapshot(), folder, shardIndex), &index); err != nil {
		return err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	for _, shard := range shards {
		if !shardPattern.MatchString(shard) {
			return input.Errorf("%s: %s names %q, which is not a safetensors file beside it; use a model from a source you trust", r.name, shardIndex, shard)
		}
	}
	for _, shard := range shards {
		if err := r.require(get, shard, "its index lists that file, so try another revision"); err != nil {
			return err
		}
	}
	return nil
}

func (r *repository) require(get getter, file, remedy string) error {
	found, err := get(file)
	if err == nil && !found {
		return input.Errorf("%s has no %s; %s", r.name, file, remedy)
	}
	return err
}
