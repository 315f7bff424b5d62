package model

import (
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// step is what one step of decoding needs besides weights and the cache.
type step[T any] struct {
	cos, sin                         T
	rows, seats, promptAges, ownAges T // see kernels.Seating
	cursor                           T
	uniform                          T // [r]: one random number a row
}

func (s *step[T]) slots() []*T {
	return []*T{&s.cos, &s.sin, &s.rows, &s.seats, &s.promptAges, &s.ownAges, &s.cursor, &s.uniform}
}

// decodePart is a part of a decoding step that runs as one program.
type decodePart struct {
	embeds   bool // it starts from token ids, not hidden states
	from, to int  // its layers
	samples  bool // it ends in token ids
}

// decodeParts makes a whole step one program, since every call waits for the device. On a CPU without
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

// decode feeds every row its newest token, and samples the next.
func (s *sampler) decode() []int32 {
	var scope device.Scope
	defer scope.Free()
	x, step := s.describeStep()
	scope.Keep(x)
	scope.KeepAll(list(step.slots()))
	for _, part := range s.decodeParts() {
		x = scope.Keep(s.runPart(part, x, step))
	}
	s.cache.cursor = (s.cache.cursor + 1) % s.cache.columns
	return x.Ints()
}

// describeStep uploads each row's newest token, and what attention needs to find the row's context.
func (s *sampler) describeStep() (newest *device.Buffer, _ step[*device.Buffer]) {
	d := s.device
	c := &s.cache
	rows := len(s.rows)
	tokens := make([]int32, rows)
	positions := make([]int32, rows)
	uniform := make([]float64, rows)
	seats := make([]int32, rows)
	seated := make([]int32, len(s.slots)*s.lanes)
	lanesTaken := make([]int, len(s.slots))
	promptAges := slices.Repeat([]int32{-1}, rows*c.promptColumns)
	ownAges := slices.Repeat([]int32{-1}, rows*c.columns)
	for r, row := range s.rows {
		if row == nil {
			continue
		}
		shared, written := len(row.prompt.cached()), len(row.ids)
		tokens[r] = row.prompt.Prompt[shared]
		if written > 0 {
			tokens[r] = row.ids[written-1]
		}
		positions[r] = int32(shared + written)
		uniform[r] = row.random.Float64()

		slot := slices.Index(s.slots, row.prompt)
		seats[r] = int32(slot*s.lanes + lanesTaken[slot])
		seated[seats[r]] = int32(r)
		lanesTaken[slot]++
		for column := range shared {
			promptAges[r*c.promptColumns+column] = positions[r] - int32(column)
		}
		for age := range written + 1 {
			ownAges[r*c.columns+(c.cursor-age+c.columns)%c.columns] = int32(age)
		}
	}
	cos, sin := s.rotations(positions)
	return d.Ints(tokens, rows), step[*device.Buffer]{
		cos: cos, sin: sin, rows: d.Ints(seated, len(s.slots), s.lanes), seats: d.Ints(seats, rows),
		promptAges: d.Ints(promptAges, rows, c.promptColumns), ownAges: d.Ints(ownAges, rows, c.columns),
		cursor: d.Ints([]int32{int32(c.cursor)}), uniform: d.Floats(uniform, rows),
	}
}

func (s *sampler) runPart(part decodePart, x *device.Buffer, given step[*device.Buffer]) *device.Buffer {
	if part.from == part.to { // without layers, the program need not depend on the cache's shape
		given = step[*device.Buffer]{uniform: given.uniform}
	}
	inputs := append(list(given.slots()), x, s.embedding.Value, s.norm.Value, s.output.Value)
	var layers []layerSettings
	for index := part.from; index < part.to; index++ {
		layers = append(layers, s.layerSettings(index))
		inputs = append(inputs, Values(list(s.layers[index].slots()))...)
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
			x = kernels.TakeRows(embedding, x)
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
	return func(query, key, value *Node) *Node {
		own[0] = kernels.SetColumn(own[0], step.cursor, key)
		own[1] = kernels.SetColumn(own[1], step.cursor, value)
		seating := kernels.Seating{Rows: step.rows, Seats: step.seats, PromptAges: step.promptAges, OwnAges: step.ownAges, Window: b.settings.window}
		return kernels.DecodeAttention(seating, query, prompts, kernels.Cache{Keys: own[0], Values: own[1]})
	}
}
