package model

// Dense Qwen3.5 has Gated DeltaNet in three layers of four; see delta_net.go. The others have gated attention.

func init() {
	qwen := family{
		defaults: func(c *Config) {
			c.KeyValueHeads = 4
			c.HeadWidth = 256
			c.MaxPositions = 32768
		},
		describe: qwen35,
	}
	families["qwen3_5_text"] = qwen
	families["qwen3_5"] = qwen
}

func qwen35(c *Config, file *configFile) architecture {
	sizes := deltaNetSizes{KeyHeads: 16, ValueHeads: 32, KeyWidth: 128, ValueWidth: 128, Taps: 4}
	own := struct {
		Interval       int     `json:"full_attention_interval"`
		RotaryShare    float64 `json:"partial_rotary_factor"`
		GatedAttention bool    `json:"attn_output_gate"`
		OutputGate     string  `json:"output_gate_type"`
	}{4, 0.25, true, "swish"}
	file.read(&sizes)
	file.read(&own)
	file.ignore(`^mtp_|^mamba_ssm_dtype$|^mrope_`) // the module that drafts tokens, and how images are given positions
	file.require(min(sizes.KeyHeads, sizes.ValueHeads, sizes.KeyWidth, sizes.ValueWidth, sizes.Taps) > 0 && sizes.ValueHeads%sizes.KeyHeads == 0,
		`the "linear_" sizes must be positive, and "linear_num_key_heads" must divide "linear_num_value_heads"`)
	file.require(own.GatedAttention, `"attn_output_gate" is false, which is not supported`)
	file.require(c.Activation == "silu" && (own.OutputGate == "swish" || own.OutputGate == "silu"), `"hidden_act" and "output_gate_type" must be SiLU`)

	a := llama(c)
	a.modules.addQueryAndKeyNorms()
	a.normOffset = 1
	a.gatedAttention = true
	a.rotaryShare = own.RotaryShare
	a.layerTypes = c.layerTypesOr(fullEvery(own.Interval, linearAttention))
	a.deltaNet = sizes
	return a
}
