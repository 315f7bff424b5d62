// Package model is a decoder-only transformer, with LoRA adapters and a head for step rewards or values.
// Each family of models, such as Llama, Qwen or Gemma, has a small file family_NAME.go.
//
// [Load] puts a [Source] on a device, and a [Tuning] says which weights are trained. Then [Model.Evaluate]
// gives log-probabilities and step logits, [Model.Backpropagate] accumulates a loss's gradients, and
// [Model.Generate] samples completions. The model works on token ids: package data makes those from text,
// and package train/loop has the optimizer.
//
// It departs from the textbook in three ways. A batch is a prefix tree, so a token that rows share
// is computed once. A layer is a program: one compiled forward and one backward pass serve every
// layer, and Go loops over them. And logits exist only for a chunk of scored tokens at a time.
//
// Read layer.go for the mathematics, pass.go for how a batch flows through it, and generate.go for
// generation. spread.go has all that concerns several devices and ranks.
package model

import (
	"slices"

	"fullstep/checkpoints"
	"fullstep/device"
)

// Model is a transformer's weights on a device.
type Model struct {
	Config Config

	// Recompute is gradient checkpointing: only each layer's input is kept, and the backward pass runs the layer again.
	// It changes time and memory, never results.
	Recompute bool

	// Temperature divides the logits behind log-probabilities, so that they are those of samples
	// generated at that temperature. 0 stands for 1.
	Temperature float64

	device    *device.Device
	source    Source
	adapter   *checkpoints.AdapterConfig // nil without LoRA
	embedding *Weight
	layers    []layer[*Weight]
	norm      *Weight
	output    *Weight     // embedding itself, when the two are tied
	scalar    *scalarHead // nil in a plain policy

	untied    bool                // the configuration ties the embeddings, and the weights say otherwise
	untrained []checkpoints.Entry // the base's tensors that text does not pass through, which a whole model is saved with
}

// Weight is one array of weights.
type Weight struct {
	Name     string // as in the file that stores it
	Value    *device.Buffer
	Gradient *device.Buffer // the sum since it was last cleared; nil when the parameter is frozen

	// What an optimizer works on: a trained weight in full precision, and the sum of all its gradients.
	// On a lone device they are Value and Gradient themselves.
	Master, Summed device.Split

	values, gradients []*device.Buffer // Value and Gradient on every device
	borrowed          bool             // the values belong to another model, which frees them
}

// lend gives a frozen view of the weight, which shares its memory.
func (p *Weight) lend() *Weight {
	return &Weight{Name: p.Name, Value: p.Value, values: p.values, borrowed: true}
}

// Trainable lists the parameters that have gradients, in groups. Every layer's group has the same
// shapes, so an optimizer that works a group at a time compiles once for all layers.
func (m *Model) Trainable() (groups [][]*Weight) {
	for _, group := range m.groups() {
		group = slices.DeleteFunc(group, func(p *Weight) bool { return p.Gradient == nil })
		if len(group) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

func (m *Model) groups() [][]*Weight {
	groups := [][]*Weight{{m.embedding, m.norm}}
	if m.output != m.embedding {
		groups[0] = append(groups[0], m.output)
	}
	for i := range m.layers {
		groups = append(groups, list(m.layers[i].slots()))
	}
	if m.scalar != nil {
		groups = append(groups, m.scalar.parameters())
	}
	for i := range groups {
		groups[i] = slices.DeleteFunc(groups[i], func(p *Weight) bool { return p == nil })
	}
	return groups
}

func (m *Model) weights() []*Weight { return slices.Concat(m.groups()...) }

// withWeights gives a model of the same form, with each weight replaced.
func (m *Model) withWeights(replace func(*Weight) *Weight) *Model {
	other := *m
	other.layers = slices.Clone(m.layers)
	slots := []**Weight{&other.embedding, &other.norm}
	for i := range other.layers {
		slots = append(slots, other.layers[i].slots()...)
	}
	if m.scalar != nil {
		other.scalar = new(*m.scalar)
		slots = append(slots, &other.scalar.weight, &other.scalar.bias, &other.scalar.likelihood, &other.scalar.hidden.weight, &other.scalar.hidden.bias)
	}
	for _, slot := range slots {
		if *slot != nil {
			*slot = replace(*slot)
		}
	}
	other.output = other.embedding
	if m.output != m.embedding {
		other.output = replace(m.output)
	}
	return &other
}

// Device is where the weights are, or the first such device.
func (m *Model) Device() *device.Device { return m.device }

// Close frees the weights.
func (m *Model) Close() {
	for _, p := range m.weights() {
		if !p.borrowed {
			device.Free(slices.Concat(p.values, p.gradients, p.Master.Parts, p.Summed.Parts)...)
		}
	}
}

// Values lists the parameters' weights, with nil for a nil parameter.
func Values(parameters []*Weight) []*device.Buffer {
	return buffers(parameters, func(p *Weight) *device.Buffer { return p.Value })
}

// Gradients lists the parameters' gradients, with nil for a nil or frozen parameter.
func Gradients(parameters []*Weight) []*device.Buffer {
	return buffers(parameters, func(p *Weight) *device.Buffer { return p.Gradient })
}

func buffers(parameters []*Weight, pick func(*Weight) *device.Buffer) []*device.Buffer {
	picked := make([]*device.Buffer, len(parameters))
	for i, p := range parameters {
		if p != nil {
			picked[i] = pick(p)
		}
	}
	return picked
}

// Programs take and give flat lists. list and fill move a struct's fields in and out of one.

func list[T any](slots []*T) []T {
	values := make([]T, len(slots))
	for i, slot := range slots {
		values[i] = *slot
	}
	return values
}

func fill[T any](values []T, slots ...*T) (rest []T) {
	for i, slot := range slots {
		*slot = values[i]
	}
	return values[len(slots):]
}
