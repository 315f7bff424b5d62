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
	policy := *m
	policy.scalar = nil
	frozen := policy.withWeights(func(p *Weight) *Weight {
		if p.Gradient == nil {
			return p.lend()
		}
		return &Weight{Name: p.Name, Value: m.copyAsFrozen(p)}
	})
	frozen.spread(frozen.weights())
	return frozen, nil
}

// copyAsFrozen copies a trained weight into the type that Load gives a frozen one.
func (m *Model) copyAsFrozen(p *Weight) *device.Buffer {
	toOperand := m.adapter == nil && p.Value.Shape().Rank() == 2 && (m.scalar == nil || p != m.scalar.weight)
	return m.device.Run(device.Name{Program: "copy", Settings: toOperand}, []*device.Buffer{p.Value}, func(in []*graph.Node) []*graph.Node {
		if toOperand {
			in[0] = device.Narrow(in[0])
		}
		return in
	})[0]
}

// withoutNewAdapter leaves out an adapter whose B matrices are still 0, as in a reference pass. It does so
// only where that changes no bit of a result.
func (m *Model) withoutNewAdapter() *Model {
	if m.adapter == nil || !m.isBatchInvariant() {
		return m
	}
	base := *m
	base.layers = slices.Clone(m.layers)
	for i := range base.layers {
		for _, l := range base.layers[i].linears() {
			if l.loraB != nil && !isZero(l.loraB.Value) {
				return m
			}
			l.loraA = nil
			l.loraB = nil
		}
	}
	return &base
}

func isZero(array *device.Buffer) bool {
	return !slices.ContainsFunc(array.Tensor().Data, func(b byte) bool { return b != 0 })
}
