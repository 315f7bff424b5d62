package model

// Frequencies exposes the rotary frequencies of a configuration.
func (c Config) Frequencies() []float64 { return c.Rope.frequencies(c.HeadWidth) }

// Window exposes a layer's sliding window.
func (c Config) Window(layer int) int { return c.window(layer) }
