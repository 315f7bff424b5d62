package model

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"fullstep/internal/disk"
	"fullstep/internal/input"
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

	Quantization *struct{} `json:"quantization_config"`
}

// defaultContext has each supported family, with transformers' default for max_position_embeddings.
var defaultContext = map[string]int{"llama": 2048, "mistral": 131072, "qwen2": 32768, "qwen3": 32768}

// The values of layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
)

// ReadConfig reads and checks a config.json.
func ReadConfig(path string) (Config, error) {
	c := Config{NormEpsilon: 1e-6, Activation: "silu", InitializerRange: 0.02, RopeTheta: 10000,
		SlidingWindow: new(4096), FullLayers: 28}
	err := disk.ReadJSON(path, &c)
	if errors.Is(err, fs.ErrNotExist) {
		return c, input.Errorf("%s does not exist; --model takes a hub name, or a folder that transformers, peft or this program saved", path)
	}
	if err != nil {
		return c, err
	}
	refuse := func(format string, args ...any) (Config, error) {
		return c, input.Errorf("%s: "+format, append([]any{path}, args...)...)
	}
	if defaultContext[c.Family] == 0 {
		return refuse(`"model_type" %q is not supported; use a model of one of the types %q`, c.Family, slices.Sorted(maps.Keys(defaultContext)))
	}
	for _, field := range []struct {
		name  string
		value int
	}{{"vocab_size", c.Vocabulary}, {"hidden_size", c.Width}, {"intermediate_size", c.MLPWidth},
		{"num_hidden_layers", c.Layers}, {"num_attention_heads", c.Heads}} {
		if field.value <= 0 {
			return refuse("%q is missing or not positive; set it", field.name)
		}
	}
	c.MaxPositions = cmp.Or(c.MaxPositions, defaultContext[c.Family])
	c.KeyValueHeads = cmp.Or(c.KeyValueHeads, c.Heads)
	if c.Family == "qwen3" {
		c.HeadWidth = cmp.Or(c.HeadWidth, 128)
	}
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/c.Heads)
	if c.RopeScaling != nil && *c.RopeScaling == (rope{}) {
		c.RopeScaling = nil // an empty one does not hide rope_parameters
	}
	c.Rope = cmp.Or(c.RopeScaling, c.Rope, &rope{})
	c.Rope.Theta = cmp.Or(c.Rope.Theta, c.RopeTheta)
	switch {
	case c.KeyValueHeads < 0 || c.Heads%c.KeyValueHeads != 0:
		return refuse(`"num_key_value_heads" is %d; it must divide "num_attention_heads", %d`, c.KeyValueHeads, c.Heads)
	case c.HeadWidth <= 0 || c.HeadWidth%2 != 0:
		return refuse(`a head is %d wide; set "head_dim" to a positive even number`, c.HeadWidth)
	case c.Activation != "silu":
		return refuse(`"hidden_act" %q is not supported; use a model with "silu"`, c.Activation)
	case c.Quantization != nil:
		return refuse(`"quantization_config" is set, and quantized weights cannot be read; use the unquantized model`)
	case c.LayerTypes != nil && len(c.LayerTypes) != c.Layers:
		return refuse(`"layer_types" has %d entries; it needs one for each of the %d layers`, len(c.LayerTypes), c.Layers)
	}
	if err := c.Rope.check(); err != nil {
		return refuse("%w", err)
	}
	for _, kind := range c.LayerTypes {
		if kind != fullAttention && kind != slidingAttention && c.Family != "llama" { // Llama does not read them
			return refuse(`"layer_types" has %q, which is not supported; use a model with %q and %q`, kind, fullAttention, slidingAttention)
		}
	}
	return c, c.checkUnreadKeys(path)
}

// IsTokenClassifier reports whether the model gives each token a class, as TRL's step reward models do.
func (c Config) IsTokenClassifier() bool {
	return slices.ContainsFunc(c.Architectures, func(name string) bool { return strings.HasSuffix(name, "ForTokenClassification") })
}

// window is a layer's sliding window: how many positions a token sees, or 0 for all.
func (c Config) window(layer int) int {
	slides := false
	switch c.Family {
	case "mistral":
		slides = c.LayerTypes == nil || c.LayerTypes[layer] == slidingAttention
	case "qwen2", "qwen3":
		slides = c.UseSlidingWindow && layer >= c.FullLayers
		if c.LayerTypes != nil {
			slides = c.UseSlidingWindow && c.LayerTypes[layer] == slidingAttention
		}
	}
	if !slides || c.SlidingWindow == nil {
		return 0
	}
	return *c.SlidingWindow
}
