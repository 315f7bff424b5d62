package model

import (
	"cmp"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
)

// step is what one step of decoding needs besides weights and the cache.
type step[T any] struct {
	tokens                           T // [r]: each row's newest
	tables                           tables[T]
	rows, seats, promptAges, ownAges T // see kernels.Seating
	cursor                           T
	uniform                          T // [r], or [r, samplesPerRow]: a random number for each sample
}

func (s *step[T]) slots() []*T {
	return append(s.tables.slots(), &s.tokens, &s.rows, &s.seats, &s.promptAges, &s.ownAges, &s.cursor, &s.uniform)
}

// describeStep uploads a few numbers for each row, from which the device works out the rest. An idle row's are 0.
func (s *sampler) describeStep() step[*device.Buffer] {
	rows := len(s.rows)
	tokens := make([]int32, rows)
	inPrompt := make([]int32, rows) // how many tokens a row has in the prompts' cache
	inOwn := make([]int32, rows)    // and in its own, with this step's
	seats := make([]int32, rows)
	uniform := make([]float64, rows*s.samplesPerRow)
	seated := make([]int32, len(s.slots)*s.lanes)
	nextSeat := make(map[*prompt]int, len(s.slots))
	for slot, p := range s.slots {
		nextSeat[p] = slot * s.lanes
	}
	for r, row := range s.rows {
		if row == nil {
			continue
		}
		cached, written := len(row.prompt.cached()), len(row.ids)
		switch {
		case s.isAhead(r):
			tokens[r] = stillOnDevice
			written++
		case written > 0:
			tokens[r] = row.ids[written-1]
		default:
			tokens[r] = row.prompt.Prompt[cached]
		}
		inPrompt[r] = int32(cached)
		inOwn[r] = int32(written + 1)
		for i, sample := range row.samples {
			uniform[r*s.samplesPerRow+i] = sample.random.Float64()
		}
		seats[r] = int32(nextSeat[row.prompt])
		seated[seats[r]] = int32(r)
		nextSeat[row.prompt]++
	}
	uniformShape := []int{rows}
	if s.samplesPerRow > 1 {
		uniformShape = append(uniformShape, s.samplesPerRow)
	}
	d := s.device
	described := step[*device.Buffer]{
		rows: d.Ints(seated, len(s.slots), s.lanes), seats: d.Ints(seats, rows),
		cursor: d.Ints([]int32{int32(s.cache.cursor)}), uniform: d.Floats(uniform, uniformShape...),
	}
	s.completeStep(&described, tokens, inPrompt, inOwn)
	return described
}

// stillOnDevice stands for a token that the queued step is sampling.
const stillOnDevice = -1

// completeStep computes the tokens, RoPE's tables and the keys' ages. It is a program of its own because XLA's CPU
// plugin puts all programs with arithmetic outside our kernels in one queue, where two samplers would take turns.
func (s *sampler) completeStep(described *step[*device.Buffer], tokens, inPrompt, inOwn []int32) {
	d := s.device
	rows := len(tokens)
	uploads := []*device.Buffer{d.Ints(tokens, rows), d.Ints(inPrompt, rows), d.Ints(inOwn, rows)}
	defer device.Free(uploads...)
	rotaries := s.Config.described.rotaries
	settings := struct {
		rotaries               string
		promptColumns, columns int
	}{rotaries.name, s.cache.promptColumns, s.cache.columns}
	inputs := slices.Concat(uploads, []*device.Buffer{cmp.Or(s.queued.tokens, uploads[0]), described.cursor})

	results := d.Run(device.Name{Program: "decode_inputs", Settings: settings}, inputs, func(in []*Node) []*Node {
		var tokens, inPrompt, inOwn, queued, cursor *Node
		fill(in, &tokens, &inPrompt, &inOwn, &queued, &cursor)
		g := tokens.Graph()
		column := func(columns int) *Node { return Iota(g, shapes.Make(dtypes.Int32, rows, columns), 1) }
		ofRow := func(values *Node) *Node { return InsertAxes(values, -1) }
		none := Scalar(g, dtypes.Int32, -1)

		positions := AddScalar(Add(inPrompt, inOwn), -1)
		tables := rotaries.at(positions, AddScalar(positions, 1))
		promptAges := Sub(ofRow(positions), column(settings.promptColumns))
		ownAges := ModScalar(AddScalar(Sub(cursor, column(settings.columns)), settings.columns), settings.columns)
		return append(list(tables.slots()),
			Where(Equal(tokens, Scalar(g, dtypes.Int32, stillOnDevice)), queued, tokens),
			Where(LessThan(column(settings.promptColumns), ofRow(inPrompt)), promptAges, none),
			Where(LessThan(ownAges, ofRow(inOwn)), ownAges, none),
		)
	})
	fill(results, append(described.tables.slots(), &described.tokens, &described.promptAges, &described.ownAges)...)
}
