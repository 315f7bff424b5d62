package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/kernels"
)

// ConfigFile is the name of the file that describes a model's architecture.
const ConfigFile = "config.json"

// Config is the part of a transformers config.json that is used, with its defaults filled in.
// Width is the hidden size, MLPWidth the intermediate size, and HeadWidth the head dimension.
type Config struct {
	Family           string   `json:"model_type"`
	Architectures    []string `json:"architectures"`
	Vocabulary       int      `json:"vocab_size"`
	Width            int      `json:"hidden_size"`
	MLPWidth         int      `json:"intermediate_size"`
	Layers           int      `json:"num_hidden_layers"`
	Heads            int      `json:"num_attention_heads"`
	KeyValueHeads    int      `json:"num_key_value_heads"`
	HeadWidth        int      `json:"head_dim"`
	MaxPositions     int      `json:"max_position_embeddings"`
	NormEpsilon      float64  `json:"rms_norm_eps"`
	TiedEmbeddings   bool     `json:"tie_word_embeddings"`
	AttentionBias    bool     `json:"attention_bias"`
	MLPBias          bool     `json:"mlp_bias"`
	Activation       string   `json:"hidden_act"`
	InitializerRange float64  `json:"initializer_range"`
	RopeTheta        float64  `json:"rope_theta"`
	RopeScaling      *rope    `json:"rope_scaling"`
	Rope             *rope    `json:"rope_parameters"`
	SlidingWindow    *int     `json:"sliding_window"`
	UseSlidingWindow bool     `json:"use_sliding_window"`
	FullLayers       int      `json:"max_window_layers"`
	LayerTypes       []string `json:"layer_types"`

	OriginalPositions int       `json:"original_max_position_embeddings"` // the context before RoPE was scaled
	Quantization      *struct{} `json:"quantization_config"`

	slidingRope *rope // if the file gives sliding layers their own
	described   *architecture
	storedType  checkpoints.DType // BF16 if the file says that the weights are; only estimates rely on it
}

// activationGates has the supported values of hidden_act.
var activationGates = map[string]kernels.Gate{"silu": kernels.SiLUGate, "gelu_pytorch_tanh": kernels.GELUGate}

// ReadConfig reads and checks a config.json. Of a multimodal model's, it reads the text model.
func ReadConfig(path string) (c Config, err error) {
	var top struct {
		Family        string    `json:"model_type"`
		Architectures []string  `json:"architectures"`
		Text          *struct{} `json:"text_config"`
		Quantization  *struct{} `json:"quantization_config"`

		DType      json.RawMessage `json:"dtype"`
		TorchDType json.RawMessage `json:"torch_dtype"` // its older name
	}
	err = disk.ReadJSON(path, &top)
	if errors.Is(err, fs.ErrNotExist) {
		return c, input.Errorf("%s does not exist; --model takes a hub name, or a folder that transformers, peft or this program saved", path)
	}
	if err != nil {
		return c, err
	}
	defer device.Recover(&err)
	file := &configFile{path: path, multimodal: top.Text != nil, keys: map[string]bool{}}
	family, supported := families[top.Family]
	if !supported {
		file.refuse(`"model_type" %q is not supported; use a model of one of the types %q`, top.Family, slices.Sorted(maps.Keys(families)))
	}

	c = Config{MaxPositions: 2048, NormEpsilon: 1e-6, Activation: "silu", InitializerRange: 0.02, RopeTheta: 10000, SlidingWindow: new(4096), FullLayers: 28}
	if family.defaults != nil {
		family.defaults(&c)
	}
	file.read(&c)
	c.Family = top.Family
	c.Architectures = top.Architectures
	c.Quantization = cmp.Or(top.Quantization, c.Quantization)
	if cmp.Or(string(top.DType), string(top.TorchDType)) == `"bfloat16"` {
		c.storedType = checkpoints.BF16
	}
	c.checkSizes(file)
	c.chooseRope()

	described := family.describe(&c, file)
	if _, supported := activationGates[c.Activation]; !supported {
		file.refuse(`"hidden_act" %q is not supported; use a model with one of %q`, c.Activation, slices.Sorted(maps.Keys(activationGates)))
	}
	if err := described.complete(c); err != nil {
		file.refuse("%w", err)
	}
	c.described = &described
	c.MaxPositions = c.Rope.context(c.MaxPositions)
	return c, file.checkUnreadKeys(c)
}

// checkSizes also fills in those that follow from others.
func (c *Config) checkSizes(file *configFile) {
	const mostLayers = 10000
	for _, field := range []struct {
		name  string
		value int
	}{{"vocab_size", c.Vocabulary}, {"hidden_size", c.Width}, {"intermediate_size", c.MLPWidth},
		{"num_hidden_layers", c.Layers}, {"num_attention_heads", c.Heads}, {"max_position_embeddings", c.MaxPositions}} {
		if field.value <= 0 {
			file.refuse("%q is missing or not positive; set it", field.name)
		}
	}
	c.KeyValueHeads = cmp.Or(c.KeyValueHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/c.Heads)
	switch {
	case c.Layers > mostLayers:
		file.refuse(`"num_hidden_layers" is %d; use a model with at most %d`, c.Layers, mostLayers)
	case c.KeyValueHeads < 0 || c.Heads%c.KeyValueHeads != 0:
		file.refuse(`"num_key_value_heads" is %d; it must divide "num_attention_heads", %d`, c.KeyValueHeads, c.Heads)
	case c.HeadWidth <= 0 || c.HeadWidth%2 != 0:
		file.refuse(`a head is %d wide; set "head_dim" to a positive even number`, c.HeadWidth)
	case c.Quantization != nil:
		file.refuse(`"quantization_config" is set, and quantized weights cannot be read; use the unquantized model`)
	case c.LayerTypes != nil && len(c.LayerTypes) != c.Layers:
		file.refuse(`"layer_types" has %d entries; it needs one for each of the %d layers`, len(c.LayerTypes), c.Layers)
	}
}

// IsTokenClassifier reports whether the model gives each token a class, as TRL's step reward models do.
func (c Config) IsTokenClassifier() bool { return c.isFor("TokenClassification") }

// HasOwnHead reports whether the model's own weights end in a classifier or a reward head, and predict no tokens.
func (c Config) HasOwnHead() bool {
	return slices.ContainsFunc([]string{"TokenClassification", "SequenceClassification", "RewardModel", "ProcessRewardModel", "PrmModel"}, c.isFor)
}

func (c Config) isFor(task string) bool {
	return slices.ContainsFunc(c.Architectures, func(name string) bool { return strings.HasSuffix(name, "For"+task) })
}
