package model

// Llama 2 and 3, SmolLM2 and Mistral. The other families are described by how they differ from these.

func init() {
	families["llama"] = family{describe: func(c *Config, _ *configFile) architecture { return llama(c) }}
	families["mistral"] = family{
		defaults: func(c *Config) { c.MaxPositions = 131072 },
		describe: func(c *Config, _ *configFile) architecture {
			a := llama(c)
			a.layerTypes = c.layerTypesOr(func(int) string { return slidingAttention })
			a.window = c.windowIf(true)
			return a
		},
	}
}

func llama(c *Config) architecture {
	return architecture{modules: llamaModules(), inputBias: c.AttentionBias, outputBias: c.AttentionBias, mlpBias: c.MLPBias}
}

func llamaModules() modules {
	return modules{
		attentionNorm: "input_layernorm",
		query:         "self_attn.q_proj",
		key:           "self_attn.k_proj",
		value:         "self_attn.v_proj",
		output:        "self_attn.o_proj",
		mlpNorm:       "post_attention_layernorm",
		gate:          "mlp.gate_proj",
		up:            "mlp.up_proj",
		down:          "mlp.down_proj",
	}
}

func (m *modules) addQueryAndKeyNorms() {
	m.queryNorm = "self_attn.q_norm"
	m.keyNorm = "self_attn.k_norm"
}
