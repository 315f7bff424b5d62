package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
)

// rotary is all that RoPE's tables depend on besides the tokens.
type rotary struct {
	frequencies []float64 // radians per position, for each pair of dimensions that is rotated
	scale       float64   // of the cosines and sines

	// Two kinds change every position's frequencies in a sequence that is longer than usualLength, which is 0 for the others.
	usualLength     int
	longFrequencies []float64 // LongRoPE's
	dynamicFactor   float64
}

// standingStill is for a layer without RoPE, which then shares the others' program.
func (r rotary) standingStill() rotary {
	return rotary{frequencies: make([]float64, len(r.frequencies)), scale: 1}
}

// at computes the tables for positions [t], in sequences of lengths [t]. The angles are in float64, since they reach
// many thousands of radians.
func (r rotary) at(positions, lengths *Node) kernels.Rotation {
	angles := Mul(InsertAxes(ConvertDType(positions, dtypes.Float64), -1), r.frequenciesFor(positions.Graph(), lengths))
	cos, sin := Cos(angles), Sin(angles)
	if r.scale != 1 {
		cos, sin = MulScalar(cos, r.scale), MulScalar(sin, r.scale)
	}
	return kernels.Rotation{Cos: device.Widen(cos), Sin: device.Widen(sin)}
}

func (r rotary) frequenciesFor(g *Graph, lengths *Node) *Node {
	usual := Const(g, [][]float64{r.frequencies})
	if r.usualLength == 0 {
		return usual
	}
	excess := MaxScalar(AddScalar(InsertAxes(ConvertDType(lengths, dtypes.Float64), -1), -r.usualLength), 0)
	if r.longFrequencies != nil {
		isLong := Sign(excess)
		return Add(Mul(OneMinus(isLong), usual), Mul(isLong, Const(g, [][]float64{r.longFrequencies})))
	}
	// Dynamic scaling raises θ so that the lowest frequency is divided by stretch, and the highest stays.
	stretch := OnePlus(MulScalar(excess, r.dynamicFactor/float64(r.usualLength)))
	exponents := DivScalar(Iota(g, usual.Shape(), 1), -max(1, len(r.frequencies)-1))
	return Mul(usual, Exp(Mul(Log(stretch), exponents)))
}

// mostRotaries is how many different ones a model's layers may have.
const mostRotaries = 2

// rotaries is those of a model's layers.
type rotaries struct {
	all  []rotary
	name string // for the programs that depend on them
}

// add gives the index of a rotary, which may be there already.
func (r *rotaries) add(another rotary) (int, error) {
	if index := slices.IndexFunc(r.all, func(known rotary) bool { return fmt.Sprint(known) == fmt.Sprint(another) }); index >= 0 {
		return index, nil
	}
	if len(r.all) == mostRotaries {
		return 0, errors.New("the layers have more than two kinds of RoPE, which is not supported; use another model")
	}
	r.all = append(r.all, another)
	r.name = fmt.Sprint(r.all)
	return len(r.all) - 1, nil
}

// tables is each rotary's cosines and sines.
type tables[T any] [mostRotaries]struct{ cos, sin T }

func (t *tables[T]) slots() (slots []*T) {
	for i := range t {
		slots = append(slots, &t[i].cos, &t[i].sin)
	}
	return slots
}

func (r rotaries) at(positions, lengths *Node) (t tables[*Node]) {
	for i, rotary := range r.all {
		rotation := rotary.at(positions, lengths)
		t[i].cos, t[i].sin = rotation.Cos, rotation.Sin
	}
	return t
}

// byLength is the rotary that depends on a sequence's length, or the zero one.
func (r rotaries) byLength() rotary {
	for _, rotary := range r.all {
		if rotary.usualLength > 0 {
			return rotary
		}
	}
	return rotary{}
}

// newTree lets rows share nodes only if they have the same frequencies, and gives a length that yields those for each node.
// Each row's sequence has unread more tokens than the row does. The lengths are nil if no rotary needs them.
func (r rotary) newTree(rows [][]int32, unread int) (tree data.Tree, lengths []int32) {
	if r.usualLength == 0 {
		return data.NewTree(rows), nil
	}
	type root struct{ token, length int32 }
	var roots []root
	marked := slices.Clone(rows) // with a first token that is an index into roots
	for i, row := range rows {
		if len(row) == 0 {
			continue
		}
		length := max(len(row)+unread, r.usualLength)
		if r.longFrequencies != nil {
			length = min(length, r.usualLength+1)
		}
		own := root{row[0], int32(length)}
		if !slices.Contains(roots, own) {
			roots = append(roots, own)
		}
		marked[i] = slices.Concat([]int32{int32(slices.Index(roots, own))}, row[1:])
	}
	tree = data.NewTree(marked)
	var current root
	for node, depth := range tree.Depths {
		if depth == 0 {
			current = roots[tree.Tokens[node]]
			tree.Tokens[node] = current.token
		}
		lengths = append(lengths, current.length)
	}
	return tree, lengths
}
