package model

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Snapshot returns the policy as it is now, frozen. Only the weights that m trains are copied, so
// with LoRA it costs an adapter, and m must stay open for as long as it is used.
func (m *Model) Snapshot() (_ *Model, err error) {
	defer device.Recover(&err)
	frozen := *m
	frozen.scalar, frozen.layers = nil, slices.Clone(m.layers)
	slots := []**Weight{&frozen.embedding, &frozen.norm}
	for i := range frozen.layers {
		slots = append(slots, frozen.layers[i].slots()...)
	}
	if m.output != m.embedding {
		slots = append(slots, &frozen.output)
	}
	for _, slot := range slots {
		if *slot != nil {
			*slot = m.freeze(*slot)
		}
	}
	if m.output == m.embedding {
		frozen.output = frozen.embedding
	}
	return &frozen, nil
}

func (m *Model) freeze(p *Weight) *Weight {
	if p.Gradient == nil {
		return &Weight{Name: p.Name, Value: p.Value, borrowed: true}
	}
	narrow := m.adapter == nil && p.Value.Shape().Rank() == 2 // as Load holds a frozen base
	return &Weight{Name: p.Name, Value: m.device.Run(device.Name{Program: "copy", Settings: narrow}, []*device.Buffer{p.Value}, func(in []*graph.Node) []*graph.Node {
		if narrow {
			in[0] = device.Narrow(in[0])
		}
		return in
	})[0]}
}
