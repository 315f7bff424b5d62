package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Cache is one layer's KV cache. Decoding reads two: that of the prompts, and that of the generated tokens.
type Cache struct {
	Keys, Values *Node // [slots, h, k, d]
}

// Seating maps each row of a decoding batch to its context in the KV cache. A row has a slot of its own for
// the tokens that it has generated, and shares its prompt's slot with the other samples of that prompt.
// A lane is a place for one of those samples.
type Seating struct {
	Rows       *Node // [prompts, lanes]: the rows that read each prompt
	Seats      *Node // [r]: a row's place in Rows, as prompt·lanes + lane
	PromptAges *Node // [r, k]: how many positions back each key of its prompt lies; negative for none
	OwnAges    *Node // [r, k]: the same for its own keys
	Window     int   // the sliding window: a row sees keys whose age is below this; 0 for no limit
}

// DecodeAttention lets one query a row, [r, h, g, d], attend to its prompt and its own tokens.
// All the rows of a prompt meet its keys in one matmul, so those are read once. The CUDA kernel leaves that to the GPU's cache.
func DecodeAttention(seating Seating, query *Node, prompts, own Cache) *Node {
	if hasEvenRows(query) && onCPU(query, decodeAttentionName) {
		return cpuDecodeAttention(seating, query, prompts, own)
	}
	if attendsOnCUDA(query, decodeAttentionName) {
		return cudaDecodeAttention(seating, query, prompts, own)
	}
	promptScores := seating.ungroup(device.Product("phqd,phkd->phqk", seating.groupByPrompt(query), prompts.Keys))
	promptScores = seating.applyMask(MulScalar(promptScores, scoreScale(query)), seating.PromptAges)
	ownScores := device.Product("rhgd,rhkd->rhgk", query, own.Keys)
	ownScores = seating.applyMask(MulScalar(ownScores, scoreScale(query)), seating.OwnAges)

	peak := Max(ReduceAndKeep(promptScores, ReduceMax, -1), ReduceAndKeep(ownScores, ReduceMax, -1))
	promptWeights := Exp(Sub(promptScores, peak))
	ownWeights := Exp(Sub(ownScores, peak))
	sum := Add(ReduceAndKeep(promptWeights, ReduceSum, -1), ReduceAndKeep(ownWeights, ReduceSum, -1))
	fromPrompt := seating.ungroup(device.Product("phqk,phkd->phqd", seating.groupByPrompt(promptWeights), prompts.Values))
	return device.Narrow(Div(Add(fromPrompt, device.Product("rhgk,rhkd->rhgd", ownWeights, own.Values)), sum))
}

// groupByPrompt arranges x [r, h, g, n] by prompt, as [prompts, h, lanes·g, n].
func (s Seating) groupByPrompt(x *Node) *Node {
	seated := Transpose(Gather(x, InsertAxes(s.Rows, -1)), 1, 2)
	return Reshape(seated, s.Rows.Shape().Dim(0), x.Shape().Dim(1), -1, x.Shape().Dim(3))
}

// ungroup is the inverse of groupByPrompt.
func (s Seating) ungroup(x *Node) *Node {
	prompts, lanes := s.Rows.Shape().Dim(0), s.Rows.Shape().Dim(1)
	heads, headDim := x.Shape().Dim(1), x.Shape().Dim(3)
	seats := Reshape(Transpose(Reshape(x, prompts, heads, lanes, -1, headDim), 1, 2), prompts*lanes, heads, -1, headDim)
	return Gather(seats, InsertAxes(s.Seats, -1))
}

func (s Seating) applyMask(scores, ages *Node) *Node {
	ages = InsertAxes(ages, 1, 1)
	visible := GreaterOrEqual(ages, ScalarZero(ages.Graph(), ages.DType()))
	if s.Window > 0 {
		visible = And(visible, LessThan(ages, Scalar(ages.Graph(), ages.DType(), s.Window)))
	}
	return applyMask(scores, visible)
}
