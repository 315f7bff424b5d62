package model

// SmolLM3 is Llama with no RoPE in every fourth layer.

func init() {
	families["smollm3"] = family{
		defaults: func(c *Config) {
			c.MaxPositions = 32768
			c.KeyValueHeads = 4
			c.RopeTheta = 2e6
			c.TiedEmbeddings = true
			c.SlidingWindow = nil
		},
		describe: smolLM3,
	}
}

func smolLM3(c *Config, file *configFile) architecture {
	own := struct {
		HasRope  []int `json:"no_rope_layers"` // 1 for a layer with RoPE, despite the name
		Interval int   `json:"no_rope_layer_interval"`
	}{Interval: 4}
	file.read(&own)
	file.require(own.HasRope == nil || len(own.HasRope) >= c.Layers, `"no_rope_layers" needs an entry for each layer`)
	file.require(own.Interval > 0, `"no_rope_layer_interval" must be positive`)

	a := llama(c)
	for layer := range c.Layers {
		if own.HasRope != nil {
			a.withoutRope = append(a.withoutRope, own.HasRope[layer] == 0)
		} else {
			a.withoutRope = append(a.withoutRope, (layer+1)%own.Interval == 0)
		}
	}
	a.window = c.windowIf(c.UseSlidingWindow)
	a.layerTypes = c.layerTypesOr(func(layer int) string {
		if a.withoutRope[layer] {
			return slidingAttention
		}
		return fullAttention
	})
	return a
}
