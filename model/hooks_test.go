package model

// DecodeWholeSteps makes the model decode with the single program that a GPU runs.
func (m *Model) DecodeWholeSteps() { m.wholeSteps = true }

// Frequencies exposes the rotary frequencies of a configuration.
func (c Config) Frequencies() []float64 { return c.Rope.frequencies(c.HeadWidth) }
