package model

import (
	"slices"

	"fullstep/device"
)

// freeBytes is the device's memory less the weights, and the gradients and two optimizer moments
// of those that are trained.
func (m *Model) freeBytes() int64 {
	free := m.device.Memory()
	for _, p := range slices.Concat(m.groups()...) {
		free -= int64(p.Value.Shape().Memory()) // borrowed or not, it is in memory once
		if p.Gradient != nil {
			free -= 3 * int64(p.Gradient.Shape().Memory())
		}
	}
	return free
}

// NeedsRecompute reports whether keeping every layer's activations for a tree of this many tokens
// would take more than half of the free memory.
func (m *Model) NeedsRecompute(tokens int) bool {
	c := m.Config
	wide := 2 * c.Width
	narrow := (3*c.Heads+3*c.KeyValueHeads)*c.HeadWidth + 2*c.MLPWidth
	perToken := c.Layers * (wide*m.device.Float().Size() + narrow*m.device.Operand().Size())
	return int64(m.bucket(tokens))*int64(perToken) > m.freeBytes()/2
}

// MicroBatchTokens is the default size of a tree: enough to keep the products efficient and a
// problem's solutions together, and no more, since memory grows with it.
func MicroBatchTokens(d *device.Device) int {
	if d.IsGPU() {
		return 4096
	}
	return 1024
}

// samplerRows is the default number of rows to decode together, when each may take this many
// columns of the cache: as many as are efficient, if their cache fits in half the free memory.
func (m *Model) samplerRows(columns int) int {
	c, rows := m.Config, 64
	if m.device.IsGPU() {
		rows = 256
	}
	perRow := int64(2*c.Layers*c.KeyValueHeads*c.HeadWidth*m.device.Operand().Size()) * int64(columns)
	for rows > 1 && int64(rows)*perRow > m.freeBytes()/2 {
		rows /= 2
	}
	return rows
}
