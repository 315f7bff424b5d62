package model

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/ranks"
	"fullstep/kernels"
)

// Training is data parallel: every device of every rank has a whole model, and works on trees of its own.
// They communicate only to add up gradients. With several devices in a machine, the full-precision weights
// and the optimizer's state are sharded among them, and each device's whole matrices are in the matmul operand type.

// spread puts weights that are only on the first device on all of them.
func (m *Model) spread(weights []*Weight) {
	d := m.device
	for _, p := range weights {
		if p == nil || p.values != nil {
			continue
		}
		trained := p.Gradient != nil
		dimensions := p.Value.Shape().Dimensions
		if trained && len(d.All()) == 1 {
			p.Master = device.Split{Parts: []*device.Buffer{p.Value}, Dimensions: dimensions}
			p.Summed = device.Split{Parts: []*device.Buffer{p.Gradient}, Dimensions: dimensions}
		} else if trained {
			p.Master = d.SplitZeros(dimensions...)
			p.Summed = d.SplitZeros(dimensions...)
			p.Master.Set(p.Value.Tensor())
			fullPrecision := p.Value
			p.Value = m.copyAsFrozen(p)
			device.Free(fullPrecision)
		}
		p.values = make([]*device.Buffer, len(d.All()))
		p.gradients = make([]*device.Buffer, len(d.All()))
		p.values[0], p.gradients[0] = p.Value, p.Gradient
		for _, other := range d.All()[1:] {
			p.values[other.Index()] = other.Copy(p.Value)
			if trained {
				p.gradients[other.Index()] = other.Zeros(d.Float(), dimensions...)
			}
		}
	}
}

// on returns the model's replica on one of its devices.
func (m *Model) on(d *device.Device) *Model {
	if d == m.device {
		return m
	}
	replica := m.withWeights(func(p *Weight) *Weight {
		own := &Weight{Name: p.Name, Value: p.values[d.Index()]}
		if p.Gradient != nil {
			own.Gradient = p.gradients[d.Index()]
		}
		return own
	})
	replica.device = d
	return replica
}

// onEach runs work on all the devices at once. A worker is one device of one rank, numbered from 0.
func onEach[T any](m *Model, work func(replica *Model, worker int) (T, error)) ([]T, error) {
	devices := len(m.device.All())
	first := ranks.Index() * devices
	byRank, err := ranks.Gather(func() ([]T, error) {
		results := make([]T, devices)
		err := m.device.OnEach(func(d *device.Device) (err error) {
			results[d.Index()], err = work(m.on(d), first+d.Index())
			return err
		})
		return results, err
	})
	return slices.Concat(byRank...), err
}

func (m *Model) workers() int { return ranks.Count() * len(m.device.All()) }

// TreeResult is the result of the work on one tree, with the indexes of its examples.
type TreeResult[T any] struct {
	Members []int
	Result  T
}

// OverTrees deals the examples out to all devices and ranks, packs each share into trees of treeSize nodes,
// and runs work on those. Every rank gets all the results, in an order that does not depend on timing.
func OverTrees[T any](ctx context.Context, m *Model, examples []data.Example, treeSize int, work func(replica *Model, members []int, rows []data.Sequence) (T, error)) ([]TreeResult[T], error) {
	shares := data.Deal(examples, m.workers())
	byWorker, err := onEach(m, func(replica *Model, worker int) (results []TreeResult[T], _ error) {
		leave := kernels.Team()
		defer leave()
		var own []data.Example
		for _, i := range shares[worker] {
			own = append(own, examples[i])
		}
		for _, members := range data.Pack(own, treeSize) {
			if err := context.Cause(ctx); err != nil {
				return nil, err
			}
			var rows []data.Sequence
			for n, i := range members {
				members[n] = shares[worker][i]
				rows = append(rows, own[i]...)
			}
			result, err := work(replica, members, rows)
			if err != nil {
				return nil, err
			}
			results = append(results, TreeResult[T]{members, result})
		}
		return results, nil
	})
	return slices.Concat(byWorker...), err
}

// EvaluateAll gives each example's outputs. Done, if not nil, is told how many this rank has just finished.
func (m *Model) EvaluateAll(ctx context.Context, examples []data.Example, treeSize int, done func(examples int)) (_ [][]Output, err error) {
	defer device.Recover(&err)
	cache := m.prefixCache(ctx)
	trees, err := OverTrees(ctx, m.withoutNewAdapter(), examples, treeSize, func(replica *Model, members []int, rows []data.Sequence) ([]Output, error) {
		if done != nil {
			defer done(len(members))
		}
		return replica.evaluate(rows, cache)
	})
	if err != nil {
		return nil, err
	}
	outputs := make([][]Output, len(examples))
	for _, tree := range trees {
		for _, i := range tree.Members {
			count := len(examples[i])
			outputs[i] = tree.Result[:count]
			tree.Result = tree.Result[count:]
		}
	}
	return outputs, nil
}

// SumGradients leaves in each trained weight's Summed the gradients of all devices and ranks: first within
// the machine through XLA, and then each part through MPI.
func (m *Model) SumGradients() (err error) {
	defer device.Recover(&err)
	for _, group := range m.Trainable() {
		var arrays []device.Spread
		var parts []*device.Buffer
		for _, p := range group {
			arrays = append(arrays, device.Spread{Wholes: p.gradients, Split: p.Summed})
			parts = append(parts, p.Summed.Parts...)
		}
		if len(m.device.All()) > 1 {
			m.device.SumInto(arrays)
		}
		if ranks.Count() == 1 {
			continue
		}
		floats := device.Fetch(parts)
		if err := ranks.Sum(floats); err != nil {
			return err
		}
		device.Overwrite(parts, floats)
	}
	return nil
}

// Publish gives every device the weights that Master now holds. Like device code, it panics if it fails.
func (m *Model) Publish() {
	if len(m.device.All()) == 1 {
		return // Master is Value itself
	}
	for _, group := range m.Trainable() {
		var arrays []device.Spread
		for _, p := range group {
			arrays = append(arrays, device.Spread{Wholes: p.values, Split: p.Master})
		}
		m.device.CopyOut(arrays)
	}
}
