package checkpoints

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/input"
)

// AdapterWeights is the file in an adapter's folder that holds its tensors.
const AdapterWeights = "adapter_model.safetensors"

const adapterConfigFile = "adapter_config.json"

// An AdapterConfig describes a LoRA adapter in peft's format.
type AdapterConfig struct {
	Base    string // the model that it adapts: a folder, or a hub name with any @revision
	Rank    int
	Alpha   float64
	RSLoRA  bool
	Targets []string // module names, such as "q_proj"
}

// Scale is s in W + s·B·A: alpha over the rank, or over its square root for rank-stabilized LoRA.
func (c AdapterConfig) Scale() float64 {
	if c.RSLoRA {
		return c.Alpha / math.Sqrt(float64(c.Rank))
	}
	return c.Alpha / float64(c.Rank)
}

type peftConfig struct {
	PeftType      string          `json:"peft_type"`
	TaskType      string          `json:"task_type"`
	Base          string          `json:"base_model_name_or_path"`
	Revision      string          `json:"revision,omitempty"`
	Rank          int             `json:"r"`
	Alpha         float64         `json:"lora_alpha"`
	Dropout       float64         `json:"lora_dropout"`
	RSLoRA        bool            `json:"use_rslora"`
	Bias          string          `json:"bias"`
	InferenceMode bool            `json:"inference_mode"`
	Targets       json.RawMessage `json:"target_modules"` // a list of names, or one pattern
}

func isFolder(base string) bool { return filepath.IsAbs(base) || disk.Exists(base) }

// base joins the name and the revision, which peft keeps apart.
func (c peftConfig) base() string {
	const notARevision = "unsloth" // that library has used the field as its mark
	if c.Revision == "" || c.Revision == notARevision || c.Base == "" || isFolder(c.Base) || strings.Contains(c.Base, "@") {
		return c.Base
	}
	return c.Base + "@" + c.Revision
}

// WriteAdapterConfig saves config in dir, as a LoRA adapter of a causal language model.
func WriteAdapterConfig(dir string, config AdapterConfig) error {
	targets, err := json.Marshal(config.Targets)
	if err != nil {
		return err
	}
	base, revision := config.Base, ""
	if !isFolder(base) {
		base, revision, _ = strings.Cut(base, "@")
	}
	return disk.WriteJSON(filepath.Join(dir, adapterConfigFile), peftConfig{
		PeftType: "LORA", TaskType: "CAUSAL_LM", Base: base, Revision: revision, Rank: config.Rank, Alpha: config.Alpha,
		RSLoRA: config.RSLoRA, Bias: "none", InferenceMode: true, Targets: targets,
	})
}

// ReadAdapterConfig loads the configuration in dir. It refuses every option under which an adapter
// is more than W + s·B·A, since ignoring one would silently give another model.
// Targets given as a pattern come back as the names of the linear layers that it selects.
func ReadAdapterConfig(dir string) (AdapterConfig, error) {
	path := filepath.Join(dir, adapterConfigFile)
	stored := peftConfig{Rank: 8, Alpha: 8} // peft's defaults
	err := disk.ReadJSON(path, &stored)
	if errors.Is(err, fs.ErrNotExist) {
		return AdapterConfig{}, input.Errorf("%s is not an adapter: %w", dir, err)
	}
	if err != nil {
		return AdapterConfig{}, err
	}
	if stored.PeftType != "LORA" {
		return AdapterConfig{}, input.Errorf(`%s: "peft_type" is %q, and only "LORA" is supported; %s`, path, stored.PeftType, mergeAdvice)
	}
	if err := refuseVariants(path); err != nil {
		return AdapterConfig{}, err
	}
	if stored.Rank < 1 {
		return AdapterConfig{}, input.Errorf(`%s: "r" is %d; set it to the adapter's rank, which is at least 1`, path, stored.Rank)
	}
	targets, err := readTargets(stored.Targets)
	if err != nil {
		return AdapterConfig{}, input.Errorf(`%s: "target_modules" %w; list the modules by name, such as ["q_proj", "v_proj"]`, path, err)
	}
	return AdapterConfig{stored.base(), stored.Rank, stored.Alpha, stored.RSLoRA, targets}, nil
}

const mergeAdvice = "merge the adapter with peft's merge_and_unload and give the result as --model"

// plainOptions leave an adapter W + s·B·A, whatever their values. peft keeps adding others that do not.
// Those that choose modules are here because the tensors themselves show which were chosen.
var plainOptions = strings.Fields(`
	peft_type peft_version task_type auto_mapping inference_mode base_model_name_or_path revision
	r lora_alpha lora_dropout use_rslora init_lora_weights eva_config
	target_modules exclude_modules layers_to_transform layers_pattern
	megatron_core qalora_group_size runtime_config ensure_weight_tying merge_weights`)

// plainInitializations leave the base's weights alone. Others subtract from them, so the adapter does not fit the published base.
var plainInitializations = []string{"", "null", "true", "false", "gaussian", "eva", "orthogonal", "mica", "nora"}

func refuseVariants(path string) error {
	var options map[string]json.RawMessage
	if err := disk.ReadJSON(path, &options); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		value := string(bytes.Join(bytes.Fields(options[name]), nil))
		unset := slices.Contains([]string{"null", "false", "{}", "[]", `""`, `"none"`}, value)
		if !unset && !slices.Contains(plainOptions, name) {
			return input.Errorf("%s: %q is %s, which is not supported; %s", path, name, value, mergeAdvice)
		}
	}
	initialization := strings.ToLower(strings.Trim(string(options["init_lora_weights"]), `"`))
	if !slices.Contains(plainInitializations, initialization) {
		return input.Errorf(`%s: "init_lora_weights" is %q, which may alter the base model; %s`, path, initialization, mergeAdvice)
	}
	return nil
}
