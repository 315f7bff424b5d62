package model

// Qwen2 and 2.5 have biases on queries, keys and values. Qwen3 normalizes each head's query and key instead.

func init() {
	families["qwen2"] = family{
		defaults: func(c *Config) { c.MaxPositions = 32768 },
		describe: func(c *Config, _ *configFile) architecture {
			a := qwen(c)
			a.inputBias = true
			a.outputBias = false
			return a
		},
	}
	families["qwen3"] = family{
		defaults: func(c *Config) {
			c.MaxPositions = 32768
			c.HeadWidth = 128
		},
		describe: func(c *Config, _ *configFile) architecture {
			a := qwen(c)
			a.modules.addQueryAndKeyNorms()
			return a
		},
	}
}

func qwen(c *Config) architecture {
	a := llama(c)
	a.window = c.windowIf(c.UseSlidingWindow)
	a.layerTypes = c.layerTypesOr(func(layer int) string {
		if layer < c.FullLayers {
			return fullAttention
		}
		return slidingAttention
	})
	return a
}
