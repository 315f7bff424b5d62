package model

import "cmp"

// OLMo 3 normalizes what each sublayer gives, and not what it reads. Three layers in four slide, and those have unscaled RoPE.

func init() {
	families["olmo3"] = family{
		defaults: func(c *Config) {
			c.NormEpsilon = 1e-5
			c.RopeTheta = 5e5
		},
		describe: olmo3,
	}
}

func olmo3(c *Config, _ *configFile) architecture {
	a := llama(c)
	a.modules.attentionNorm = ""
	a.modules.attentionOutputNorm = "post_attention_layernorm"
	a.modules.mlpNorm = ""
	a.modules.mlpOutputNorm = "post_feedforward_layernorm"
	a.modules.addQueryAndKeyNorms()
	a.normAcrossHeads = true
	a.layerTypes = c.layerTypesOr(fullEvery(4, slidingAttention))
	a.window = c.windowIf(true)
	a.slidingRope = cmp.Or(c.slidingRope, &rope{})
	a.slidingRope.Theta = cmp.Or(a.slidingRope.Theta, c.RopeTheta)
	return a
}
