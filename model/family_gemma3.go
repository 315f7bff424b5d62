package model

import (
	"cmp"
	"math"
)

// Gemma 3 normalizes both what each sublayer reads and what it gives. Five layers in six slide, and those have a RoPE of their own.

func init() {
	gemma := family{
		defaults: func(c *Config) { // the multimodal checkpoints leave out every setting that has its default
			c.Vocabulary = 262208
			c.Width = 2304
			c.MLPWidth = 9216
			c.Layers = 26
			c.Heads = 8
			c.KeyValueHeads = 4
			c.HeadWidth = 256
			c.MaxPositions = 131072
			c.RopeTheta = 1e6
			c.TiedEmbeddings = true
		},
		describe: gemma3,
	}
	families["gemma3_text"] = gemma
	families["gemma3"] = gemma
}

func gemma3(c *Config, file *configFile) architecture {
	own := struct {
		Activation   string  `json:"hidden_activation"`
		QueryScalar  float64 `json:"query_pre_attn_scalar"`
		Pattern      int     `json:"sliding_window_pattern"`
		SlidingTheta float64 `json:"rope_local_base_freq"`
	}{"gelu_pytorch_tanh", 256, 6, 1e4}
	file.read(&own)
	file.require(own.QueryScalar > 0, `"query_pre_attn_scalar" must be positive`)
	c.Activation = own.Activation

	a := llama(c)
	a.modules.attentionOutputNorm = "post_attention_layernorm"
	a.modules.mlpNorm = "pre_feedforward_layernorm"
	a.modules.mlpOutputNorm = "post_feedforward_layernorm"
	a.modules.addQueryAndKeyNorms()
	a.normOffset = 1
	a.embeddingScale = math.Sqrt(float64(c.Width))
	a.attentionScale = 1 / math.Sqrt(own.QueryScalar)
	a.layerTypes = c.layerTypesOr(fullEvery(own.Pattern, slidingAttention))
	a.window = c.windowIf(true)
	a.slidingRope = cmp.Or(c.slidingRope, &rope{})
	a.slidingRope.Theta = cmp.Or(a.slidingRope.Theta, own.SlidingTheta)
	if file.multimodal {
		a.adapterPrefix = "model.language_model."
	}
	return a
}
