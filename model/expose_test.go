package model

// Frequencies exposes the rotary frequencies of a configuration.
func (c Config) Frequencies() []float64 { return c.Rope.frequencies(c.HeadWidth) }
