package model

import (
	"fmt"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// decodePart is a part of a decoding step that runs as one program.
type decodePart struct {
	embeds   bool // it starts from token ids, not hidden states
	from, to int  // its layers
	samples  bool // it ends in token ids
}

// decodeParts makes a whole step one program, since each call has a cost. On a CPU without
// kernels that program is too slow to compile, so there the layers run one by one, sharing a small program.
func (m *Model) decodeParts() []decodePart {
	if !compilesEveryOperation(m.device) {
		return []decodePart{{embeds: true, to: len(m.layers), samples: true}}
	}
	parts := []decodePart{{embeds: true}}
	for index := range m.layers {
		parts = append(parts, decodePart{from: index, to: index + 1})
	}
	return append(parts, decodePart{samples: true})
}

// decode queues a step, which feeds every row its newest token and samples the next.
func (s *sampler) decode() (tokens *device.Buffer) {
	given := s.describeStep()
	defer device.Free(list(given.slots())...)
	var x *device.Buffer
	for _, part := range s.decodeParts() {
		input := x
		x = s.runPart(part, input, given)
		device.Free(input)
	}
	s.cache.cursor = (s.cache.cursor + 1) % s.cache.columns
	return x
}

func (s *sampler) runPart(part decodePart, x *device.Buffer, given step[*device.Buffer]) *device.Buffer {
	if part.from == part.to { // without layers, the program need not depend on the cache's shape
		given = step[*device.Buffer]{tokens: given.tokens, uniform: given.uniform}
	}
	inputs := append(list(given.slots()), x, s.embedding.Value, s.norm.Value, s.output.Value)
	var layers []layerSettings
	for index := part.from; index < part.to; index++ {
		layers = append(layers, s.layerSettings(index))
		inputs = append(inputs, list(s.decodeLayers[index].slots())...)
		inputs = append(inputs, s.cache.prompts[2*index:2*index+2]...)
	}
	settings := struct {
		embeds, samples bool
		layers          string
		normEpsilon     float64
		sampling        kernels.Sampling
	}{part.embeds, part.samples, fmt.Sprint(layers), s.Config.NormEpsilon, kernels.Sampling{}}
	if part.samples {
		settings.sampling = s.settings.Sampling
	}

	name := device.Name{Program: "decode", Settings: settings}
	return s.device.Update(name, s.cache.own[2*part.from:2*part.to], inputs, func(own, inputs []*Node) []*Node {
		var step step[*Node]
		var x, embedding, norm, output *Node
		inputs = fill(inputs, append(step.slots(), &x, &embedding, &norm, &output)...)
		if part.embeds {
			x = kernels.TakeRows(embedding, step.tokens)
		}
		for i, settings := range layers {
			b := &block{settings: settings, rotation: kernels.Rotation{Cos: step.cos, Sin: step.sin}}
			var prompts kernels.Cache
			inputs = fill(inputs, append(b.weights.slots(), &prompts.Keys, &prompts.Values)...)
			x = b.forward(x, b.overCache(step, prompts, own[2*i:2*i+2]))
		}
		if part.samples {
			x = kernels.Sample(settings.sampling, kernels.Logits(kernels.RMSNorm(x, norm, settings.normEpsilon), output), step.uniform)
		}
		return []*Node{x}
	})[0]
}

// overCache writes the new key and value into own, and attends to the cache.
func (b *block) overCache(step step[*Node], prompts kernels.Cache, own []*Node) attention {
	seating := kernels.Seating{Rows: step.rows, Seats: step.seats, PromptAges: step.promptAges, OwnAges: step.ownAges, Window: b.settings.window}
	return func(query, key, value *Node) *Node {
		own[0] = kernels.SetColumn(own[0], step.cursor, key)
		own[1] = kernels.SetColumn(own[1], step.cursor, value)
		return kernels.DecodeAttention(seating, query, prompts, kernels.Cache{Keys: own[0], Values: own[1]})
	}
}
