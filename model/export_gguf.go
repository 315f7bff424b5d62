package model

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"fullstep/device"
	"fullstep/internal/gguf"
)

// ggufFamilies have been checked against llama.cpp, which has the same names for them.
var ggufFamilies = []string{"llama", "qwen2", "qwen3"}

var ggufNames = strings.NewReplacer(
	"layers.", "blk.",
	"embed_tokens", "token_embd",
	"input_layernorm", "attn_norm",
	"self_attn.q_proj", "attn_q",
	"self_attn.k_proj", "attn_k",
	"self_attn.v_proj", "attn_v",
	"self_attn.o_proj", "attn_output",
	"self_attn.q_norm", "attn_q_norm",
	"self_attn.k_norm", "attn_k_norm",
	"post_attention_layernorm", "ffn_norm",
	"mlp.gate_proj", "ffn_gate",
	"mlp.up_proj", "ffn_up",
	"mlp.down_proj", "ffn_down",
	usualPrefix+finalNormName, "output_norm.weight",
	outputName, "output.weight",
	usualPrefix, "",
)

// AddToGGUF describes the architecture to llama.cpp, or says why it cannot.
func (c Config) AddToGGUF(header *gguf.Header) error {
	ropeKind := c.Rope.kind()
	switch {
	case !slices.Contains(ggufFamilies, c.Family):
		return fmt.Errorf("its type is %q, and not one of %q", c.Family, ggufFamilies)
	case ropeKind != "default" && (ropeKind != "llama3" || c.Family != "llama"):
		return fmt.Errorf("it has RoPE of the type %q", ropeKind)
	case slices.ContainsFunc(c.described.layers, func(layer layerKind) bool { return layer.window > 0 }):
		return fmt.Errorf("it has a sliding window")
	case c.AttentionBias || c.MLPBias || c.Activation != "silu":
		return fmt.Errorf("it has biases or an activation that are unusual for its type")
	}
	header.Text("general.architecture", c.Family)
	header.Int(c.Family+".block_count", c.Layers)
	header.Int(c.Family+".context_length", c.MaxPositions)
	header.Int(c.Family+".embedding_length", c.Width)
	header.Int(c.Family+".feed_forward_length", c.MLPWidth)
	header.Int(c.Family+".attention.head_count", c.Heads)
	header.Int(c.Family+".attention.head_count_kv", c.KeyValueHeads)
	header.Int(c.Family+".attention.key_length", c.HeadWidth)
	header.Int(c.Family+".attention.value_length", c.HeadWidth)
	header.Float(c.Family+".attention.layer_norm_rms_epsilon", c.NormEpsilon)
	header.Float(c.Family+".rope.freq_base", c.Rope.Theta)
	return nil
}

// ExportGGUF is Export for llama.cpp. The header must describe the architecture and the tokenizer.
func ExportGGUF(d *device.Device, source Source, w io.Writer, header *gguf.Header, fileType gguf.Type) (err error) {
	l := &loader{Model: &Model{device: d, source: source}}
	defer l.close()
	defer device.Recover(&err)
	if err := l.open(); err != nil {
		return err
	}
	c := l.Config
	shapes := c.Tensors()
	var tensors []gguf.Tensor
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		stored := l.outputName
		if own, isInner := strings.CutPrefix(name, usualPrefix); isInner {
			stored = l.prefix + own
		}
		shape := shapes[name]
		tensors = append(tensors, gguf.Tensor{Name: ggufNames.Replace(name), Shape: shape, Type: fileType.For(shape), Load: func() ([]float32, error) {
			merged, _ := l.merged(stored, l.base.read(stored, shape...))
			values := merged.Float32s()
			if c.Family == "llama" && (strings.Contains(name, "q_proj") || strings.Contains(name, "k_proj")) {
				return interleaveHalves(values, c.HeadWidth, c.Width), nil
			}
			return values, nil
		}})
	}
	if c.Rope.kind() == "llama3" {
		tensors = append(tensors, c.ropeDivisors())
	}
	header.Int("general.file_type", fileType.FileType())
	if err := gguf.Write(w, header, tensors); err != nil {
		return err
	}
	return l.checkAllUsed()
}

// interleaveHalves reorders each head's rows. transformers rotates a head's two halves against each other, and
// llama.cpp's Llama its neighbouring pairs.
func interleaveHalves(values []float32, headRows, columns int) (reordered []float32) {
	for head := range slices.Chunk(values, headRows*columns) {
		rows := slices.Collect(slices.Chunk(head, columns))
		for i := range headRows / 2 {
			reordered = append(reordered, rows[i]...)
			reordered = append(reordered, rows[headRows/2+i]...)
		}
	}
	return reordered
}

// ropeDivisors is how llama.cpp takes Llama 3's scaling: by how much each frequency is lowered.
func (c Config) ropeDivisors() gguf.Tensor {
	var divisors []float32
	for i, scaled := range c.described.rotaries.all[0].frequencies {
		divisors = append(divisors, float32(math.Pow(c.Rope.Theta, -float64(2*i)/float64(c.HeadWidth))/scaled))
	}
	return gguf.Tensor{Name: "rope_freqs.weight", Shape: []int{len(divisors)}, Type: gguf.F32, Load: func() ([]float32, error) { return divisors, nil }}
}
