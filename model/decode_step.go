package model

import (
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels"
)

// step is what one step of decoding needs besides weights and the cache. The host sends a few numbers
// for each row, and the device works out the rest.
type step[T any] struct {
	table    T // [r, stepFields]
	seated   T // Rows of kernels.Seating
	previous T // [r]: the last step's tokens; nil on a CPU
}

func (s *step[T]) slots() []*T { return []*T{&s.table, &s.seated, &s.previous} }

// The columns of a step's table. An idle row's are 0, except for the cursor.
const (
	tokenField   = iota // the newest token, or -1 to take the last step's
	promptField         // how many tokens it has in the prompts' cache
	ownField            // and in its own, with this step's
	seatField           // see kernels.Seating
	uniformField        // the bits of a random float32
	cursorField         // the same for all rows
	stepFields
)

func (s *sampler) describeStep() step[*device.Buffer] {
	table := make([]int32, len(s.rows)*stepFields)
	seated := make([]int32, len(s.slots)*s.lanes)
	nextSeat := make(map[*prompt]int, len(s.slots))
	for slot, p := range s.slots {
		nextSeat[p] = slot * s.lanes
	}
	for r, row := range s.rows {
		fields := table[r*stepFields:]
		fields[cursorField] = int32(s.cache.cursor)
		if row == nil {
			continue
		}
		cached, written := len(row.prompt.cached()), len(row.ids)
		switch {
		case s.isAhead(r):
			fields[tokenField] = -1
			written++
		case written > 0:
			fields[tokenField] = row.ids[written-1]
		default:
			fields[tokenField] = row.prompt.Prompt[cached]
		}
		seat := nextSeat[row.prompt]
		nextSeat[row.prompt]++
		seated[seat] = int32(r)
		fields[promptField] = int32(cached)
		fields[ownField] = int32(written + 1)
		fields[seatField] = int32(seat)
		fields[uniformField] = int32(math.Float32bits(float32(row.random.Float64())))
	}
	return step[*device.Buffer]{table: s.device.Ints(table, len(s.rows), stepFields), seated: s.device.Ints(seated, len(s.slots), s.lanes)}
}

// stepNodes is a step inside a program.
type stepNodes struct{ step[*Node] }

func (s stepNodes) field(index int) *Node {
	return Reshape(Slice(s.table, AxisRange(), AxisElem(index)), -1)
}

func (s stepNodes) tokens() *Node {
	tokens := s.field(tokenField)
	if s.previous == nil {
		return tokens
	}
	return Where(LessThan(tokens, ZerosLike(tokens)), s.previous, tokens)
}

func (s stepNodes) positions() *Node {
	return AddScalar(Add(s.field(promptField), s.field(ownField)), -1)
}

func (s stepNodes) uniform() *Node {
	return device.Widen(Bitcast(s.field(uniformField), dtypes.Float32))
}

func (s stepNodes) cursor() *Node { return Reshape(Slice(s.table, AxisElem(0), AxisElem(cursorField))) }

// seating finds the age of every key in caches of the given widths.
func (s stepNodes) seating(promptColumns, ownColumns int) kernels.Seating {
	g := s.table.Graph()
	column := func(columns int) *Node { return Iota(g, shapes.Make(dtypes.Int32, s.table.Shape().Dim(0), columns), 1) }
	ofRow := func(values *Node) *Node { return InsertAxes(values, -1) }
	none := Scalar(g, dtypes.Int32, -1)

	promptAges := Sub(ofRow(s.positions()), column(promptColumns))
	ownAges := ModScalar(AddScalar(Sub(s.cursor(), column(ownColumns)), ownColumns), ownColumns)
	return kernels.Seating{
		Rows:       s.seated,
		Seats:      s.field(seatField),
		PromptAges: Where(LessThan(column(promptColumns), ofRow(s.field(promptField))), promptAges, none),
		OwnAges:    Where(LessThan(ownAges, ofRow(s.field(ownField))), ownAges, none),
	}
}
