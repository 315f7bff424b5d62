package hub

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"fullstep/internal/disk"
	"fullstep/internal/input"
)

const shardIndex = "model.safetensors.index.json"

var (
	optionalFiles = []string{
		"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
		"chat_template.jinja", "chat_template.json", "generation_config.json", "fullstep.json",
	}
	// Repositories without tokenizer.json have its parts instead.
	tokenizerParts = []string{"vocab.json", "merges.txt", "tokenizer.model"}
	shardPattern   = regexp.MustCompile(`^\w[\w.-]*\.safetensors$`)
)

// A getter puts one file into the snapshot, and reports whether the repository has it.
type getter func(file string) (found bool, err error)

// choose gets every wanted file, the small ones first so that a wrong name costs little.
// The cache and the network are asked through this one function, so they agree on what is complete.
func (r *repository) choose(get getter) error {
	config := "config.json"
	if r.want == Adapter {
		config = "adapter_config.json"
	}
	if err := r.require(get, config, "check that it is the right kind of repository: --model takes a transformers model, --adapter a peft adapter"); err != nil {
		return err
	}
	files := optionalFiles
	found, err := get("tokenizer.json")
	if err != nil {
		return err
	}
	if !found {
		files = slices.Concat(files, tokenizerParts)
	}
	for _, file := range files {
		if _, err := get(file); err != nil {
			return err
		}
	}
	switch r.want {
	case Adapter:
		return r.require(get, "adapter_model.safetensors", "save the adapter again as safetensors")
	case WithWeights:
		return r.chooseWeights(get)
	}
	return nil
}

func (r *repository) chooseWeights(get getter) error {
	if found, err := get("model.safetensors"); found || err != nil {
		return err
	}
	if err := r.require(get, shardIndex, "nor has it model.safetensors, so choose a model with safetensors weights"); err != nil {
		return err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := disk.ReadJSON(filepath.Join(r.snapshot(), shardIndex), &index); err != nil {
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
