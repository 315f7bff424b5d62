package model

import (
	"fmt"
	"regexp"
	"strings"
)

// The names of tensors. Those of the text model have a prefix, which is another in a multimodal checkpoint.
const (
	usualPrefix   = "model."
	embeddingName = "embed_tokens.weight"
	finalNormName = "norm.weight"
	outputName    = "lm_head.weight"
	peftPrefix    = "base_model.model."
)

// besideText matches the tensors that text does not pass through: those for images, and for drafting tokens.
var besideText = regexp.MustCompile(`(^|\.)(vision_tower|multi_modal_projector|visual|mtp)\.`)

// tensor describes one that a checkpoint holds. The zero value stands for a part that a layer lacks.
type tensor struct {
	name    string // without the prefix
	shape   []int
	initial float64 // of a vector in a new model
}

// layerTensors describes a layer without its adapter.
func (c Config) layerTensors(index int) (l layer[tensor]) {
	a := c.architecture()
	names := a.modules
	prefix := fmt.Sprintf("layers.%d.", index)
	gain := func(module string, size int) tensor {
		if module == "" {
			return tensor{}
		}
		return tensor{prefix + module + ".weight", []int{size}, 1 - a.normOffset}
	}
	projection := func(module string, out, in int, biased bool) (l linear[tensor]) {
		if module != "" {
			l.weight = tensor{name: prefix + module + ".weight", shape: []int{out, in}}
		}
		if module != "" && biased {
			l.bias = tensor{name: prefix + module + ".bias", shape: []int{out}}
		}
		return l
	}

	l.attentionNorm = gain(names.attentionNorm, c.Width)
	l.attentionOutputNorm = gain(names.attentionOutputNorm, c.Width)
	l.mlpNorm = gain(names.mlpNorm, c.Width)
	l.mlpOutputNorm = gain(names.mlpOutputNorm, c.Width)
	gateSize := c.MLPWidth
	if names.up == "" {
		gateSize *= 2
	}
	l.gate = projection(names.gate, gateSize, c.Width, a.mlpBias)
	l.up = projection(names.up, c.MLPWidth, c.Width, a.mlpBias)
	l.down = projection(names.down, c.Width, c.MLPWidth, a.mlpBias)

	if a.layers[index].deltaNet {
		s := a.deltaNet
		l.query = projection("linear_attn.in_proj_qkv", s.channels(), c.Width, false)
		l.output = projection("linear_attn.out_proj", c.Width, s.values(), false)
		l.delta = deltaNet[tensor]{
			gate:        projection("linear_attn.in_proj_z", s.values(), c.Width, false),
			rate:        projection("linear_attn.in_proj_b", s.ValueHeads, c.Width, false),
			decay:       projection("linear_attn.in_proj_a", s.ValueHeads, c.Width, false),
			convolution: tensor{name: prefix + "linear_attn.conv1d.weight", shape: []int{s.channels(), 1, s.Taps}},
			decayScale:  tensor{prefix + "linear_attn.A_log", []int{s.ValueHeads}, -2},
			decayBias:   tensor{prefix + "linear_attn.dt_bias", []int{s.ValueHeads}, 1},
			norm:        tensor{prefix + "linear_attn.norm.weight", []int{s.ValueWidth}, 1},
		}
		return l
	}

	queries, keys := c.Heads*c.HeadWidth, c.KeyValueHeads*c.HeadWidth
	querySize := queries
	if a.gatedAttention {
		querySize += queries
	}
	if names.key == "" {
		querySize += 2 * keys
	}
	l.query = projection(names.query, querySize, c.Width, a.inputBias)
	l.key = projection(names.key, keys, c.Width, a.inputBias)
	l.value = projection(names.value, keys, c.Width, a.inputBias)
	l.output = projection(names.output, c.Width, queries, a.outputBias)
	if !a.normAcrossHeads {
		queries, keys = c.HeadWidth, c.HeadWidth
	}
	l.queryNorm = gain(names.queryNorm, queries)
	l.keyNorm = gain(names.keyNorm, keys)
	return l
}

// Tensors gives the shape of each tensor in a checkpoint of a language model with this configuration.
func (c Config) Tensors() map[string][]int {
	shapes := map[string][]int{usualPrefix + embeddingName: {c.Vocabulary, c.Width}, usualPrefix + finalNormName: {c.Width}}
	if !c.TiedEmbeddings {
		shapes[outputName] = []int{c.Vocabulary, c.Width}
	}
	for index := range c.Layers {
		tensors := c.layerTensors(index)
		for _, t := range list(tensors.slots()) {
			if t.name != "" {
				shapes[usualPrefix+t.name] = t.shape
			}
		}
	}
	return shapes
}

// prefixOf is what precedes part in the first of the text model's names that has it, or else usual.
func (s *store) prefixOf(part, usual string) string {
	if s == nil {
		return usual
	}
	for _, name := range s.Names() {
		if prefix, _, found := strings.Cut(name, part); found && !besideText.MatchString(name) {
			return prefix
		}
	}
	return usual
}
