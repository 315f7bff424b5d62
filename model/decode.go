package model

import (
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// decodePart is a part of a decoding step that runs as one program.
type decodePart struct {
	embeds   bool // it starts from token ids, not hidden states
	from, to int  // its layers
	samples  bool // it ends in token ids

	layersName string // all that their graphs depend on besides shapes
}

// decodeParts makes a whole step one program, since each call has a cost. On a CPU without
// kernels that program is too slow to compile, so there the layers run one by one, sharing a small program.
func (m *Model) decodeParts() []decodePart {
	var names []string
	for index, kind := range m.Config.described.layers {
		names = append(names, fmt.Sprint(m.layerSettings(index), kind))
	}
	if !compilesEveryOperation(m.device) {
		return []decodePart{{embeds: true, to: len(m.layers), samples: true, layersName: fmt.Sprint(names)}}
	}
	parts := []decodePart{{embeds: true}}
	for index, name := range names {
		parts = append(parts, decodePart{from: index, to: index + 1, layersName: name})
	}
	return append(parts, decodePart{samples: true})
}

// decode queues a step, which feeds every row its newest token and samples the next.
func (s *sampler) decode() queuedStep {
	given := s.describeStep()
	defer device.Free(list(given.slots())...)
	var x, entropies *device.Buffer
	for _, part := range s.parts {
		input := x
		x, entropies = s.runPart(part, input, given)
		device.Free(input)
	}
	s.cache.cursor = (s.cache.cursor + 1) % s.cache.columns
	return queuedStep{tokens: x, entropies: entropies, rows: slices.Clone(s.rows)}
}

func (s *sampler) runPart(part decodePart, x *device.Buffer, given step[*device.Buffer]) (output, entropies *device.Buffer) {
	if part.from == part.to { // without layers, the program need not depend on the cache's shape
		given = step[*device.Buffer]{tokens: given.tokens, uniform: given.uniform}
	}
	inputs := append(list(given.slots()), x, s.embedding.Value, s.norm.Value, s.weights.output)
	for index := part.from; index < part.to; index++ {
		inputs = append(inputs, s.weights.layers[index]...)
		inputs = append(inputs, s.cache.prompts[2*index:2*index+2]...)
	}
	settings := struct {
		embeds, samples bool
		layers          string
		embeddingScale  float64
		norm            kernels.Norm
		sampling        kernels.Sampling
		entropies       bool
	}{part.embeds, part.samples, part.layersName, s.Config.embeddingScale(), s.Config.norm(), kernels.Sampling{}, part.samples && s.settings.Entropies}
	if part.samples {
		settings.sampling = s.settings.Sampling
		settings.sampling.Temperature *= s.Config.described.logitDivisor
	}

	name := device.Name{Program: "decode", Settings: settings}
	results := s.device.Update(name, s.cache.own[2*part.from:2*part.to], inputs, func(own, inputs []*Node) []*Node {
		var step step[*Node]
		var x, embedding, gain, output *Node
		inputs = fill(inputs, append(step.slots(), &x, &embedding, &gain, &output)...)
		if part.embeds {
			x = kernels.TakeScaledRows(embedding, step.tokens, settings.embeddingScale)
		}
		for index := part.from; index < part.to; index++ {
			tables := step.tables[s.Config.described.layers[index].rotary]
			b := &block{settings: s.layerSettings(index), rotation: kernels.Rotation{Cos: tables.cos, Sin: tables.sin}, decodes: true}
			b.settings.loraScale = 1 // see decodeWeights
			past := cacheHistory{step: step, window: b.settings.window, own: own[2*(index-part.from):]}
			inputs = fill(inputs, append(b.weights.slots(), &past.prompts.Keys, &past.prompts.Values)...)
			x = b.forward(x, past)
		}
		if !part.samples {
			return []*Node{x, nil}
		}
		tokens, entropies := kernels.SampleWithEntropy(settings.sampling, kernels.Logits(settings.norm.Apply(x, gain), output), step.uniform)
		if !settings.entropies {
			entropies = nil
		}
		return []*Node{tokens, entropies}
	})
	return results[0], results[1]
}

// cacheHistory is the history of one new token a row. Its methods put that token in the first two arrays of own.
type cacheHistory struct {
	step    step[*Node]
	window  int
	prompts kernels.Cache
	own     []*Node
}

func (c cacheHistory) attend(query, key, value *Node) *Node {
	s := c.step
	c.own[0] = kernels.SetColumn(c.own[0], s.cursor, key)
	c.own[1] = kernels.SetColumn(c.own[1], s.cursor, value)
	seating := kernels.Seating{Rows: s.rows, Seats: s.seats, PromptAges: s.promptAges, OwnAges: s.ownAges, Window: c.window}
	return kernels.DecodeAttention(seating, query, c.prompts, kernels.Cache{Keys: c.own[0], Values: c.own[1]})
}

func (c cacheHistory) convolve(x, weight *Node) (y *Node) {
	y, c.own[0] = kernels.ConvolutionStep(c.own[0], x, weight)
	return y
}

func (c cacheHistory) recur(in kernels.Delta) (output *Node) {
	output, c.own[1] = kernels.DeltaStep(in, c.own[1])
	return output
}
