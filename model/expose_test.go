package model

// Frequencies exposes the rotary frequencies of a configuration.
func (c Config) Frequencies() []float64 { return c.described.rotaries.all[0].frequencies }

// Window exposes a layer's sliding window.
func (c Config) Window(layer int) int { return c.described.layers[layer].window }
