package model

// Phi-3 and Phi-4 have fused projections, may rotate only a part of each head, and have LongRoPE.

func init() {
	families["phi3"] = family{
		defaults: func(c *Config) {
			c.MaxPositions = 4096
			c.OriginalPositions = 4096
			c.NormEpsilon = 1e-5
			c.SlidingWindow = nil
		},
		describe: phi3,
	}
}

func phi3(c *Config, file *configFile) architecture {
	own := struct {
		RotaryShare float64 `json:"partial_rotary_factor"`
	}{1}
	file.read(&own)
	file.ignore(`^(full_attn_mod|interpolate_factor)$`) // Phi-4-mini has them, and its code reads neither
	if kind := c.Rope.kind(); kind == "su" || kind == "yarn" {
		c.Rope.Kind = "longrope" // by its earlier names
	}

	a := architecture{modules: llamaModules(), rotaryShare: own.RotaryShare, window: c.windowIf(true)}
	a.modules.query = "self_attn.qkv_proj"
	a.modules.key = ""
	a.modules.value = ""
	a.modules.gate = "mlp.gate_up_proj"
	a.modules.up = ""
	a.layerTypes = c.layerTypesOr(func(int) string { return slidingAttention })
	return a
}
