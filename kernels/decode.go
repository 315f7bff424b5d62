package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Cache is one layer's keys and values in one of the two stores that decoding reads.
type Cache struct {
	Keys, Values *Node // [slots, h, k, d]
}

// Seating says where each decoded row finds its context. A row has a slot of its own for the tokens
// it has written, and shares its prompt's slot with the other samples of that prompt.
type Seating struct {
	Rows       *Node // [prompts, lanes]: the rows that read each prompt
	Seats      *Node // [r]: a row's place in Rows, as prompt·lanes + lane
	PromptAges *Node // [r, k]: how many positions back each key of its prompt lies; negative for none
	OwnAges    *Node // [r, k]: the same for its own keys
	Window     int   // a row sees keys younger than this; 0 for no limit
}

// DecodeAttention lets one query a row, [r, h, g, d], attend to its prompt and its own tokens.
// All the rows of a prompt meet its keys in one product, so those are read once.
func DecodeAttention(seating Seating, query *Node, prompts, own Cache) *Node {
	if even(query) && onCPU(query, decodeAttentionName) {
		return cpuDecodeAttention(seating, query, prompts, own)
	}
	if attendsOnCUDA(query, decodeAttentionName) {
		return cudaDecodeAttention(seating, query, prompts, own)
	}
	promptScores := seating.unseat(device.Product("phqd,phkd->phqk", seating.seat(query), prompts.Keys))
	promptScores = seating.hide(MulScalar(promptScores, scoreScale(query)), seating.PromptAges)
	ownScores := device.Product("rhgd,rhkd->rhgk", query, own.Keys)
	ownScores = seating.hide(MulScalar(ownScores, scoreScale(query)), seating.OwnAges)

	peak := Max(ReduceAndKeep(promptScores, ReduceMax, -1), ReduceAndKeep(ownScores, ReduceMax, -1))
	promptWeights, ownWeights := Exp(Sub(promptScores, peak)), Exp(Sub(ownScores, peak))
	sum := Add(ReduceAndKeep(promptWeights, ReduceSum, -1), ReduceAndKeep(ownWeights, ReduceSum, -1))
	fromPrompt := seating.unseat(device.Product("phqk,phkd->phqd", seating.seat(promptWeights), prompts.Values))
	return device.Narrow(Div(Add(fromPrompt, device.Product("rhgk,rhkd->rhgd", ownWeights, own.Values)), sum))
}

// seat arranges x [r, h, g, n] by prompt, as [prompts, h, lanes·g, n].
func (s Seating) seat(x *Node) *Node {
	seated := Transpose(Gather(x, InsertAxes(s.Rows, -1)), 1, 2)
	return Reshape(seated, s.Rows.Shape().Dim(0), x.Shape().Dim(1), -1, x.Shape().Dim(3))
}

// unseat is the inverse of seat.
func (s Seating) unseat(x *Node) *Node {
	prompts, lanes := s.Rows.Shape().Dim(0), s.Rows.Shape().Dim(1)
	heads, width := x.Shape().Dim(1), x.Shape().Dim(3)
	seats := Reshape(Transpose(Reshape(x, prompts, heads, lanes, -1, width), 1, 2), prompts*lanes, heads, -1, width)
	return Gather(seats, InsertAxes(s.Seats, -1))
}

func (s Seating) hide(scores, ages *Node) *Node {
	ages = InsertAxes(ages, 1, 1)
	visible := GreaterOrEqual(ages, ScalarZero(ages.Graph(), ages.DType()))
	if s.Window > 0 {
		visible = And(visible, LessThan(ages, Scalar(ages.Graph(), ages.DType(), s.Window)))
	}
	return hide(scores, visible)
}
