package kernels

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
)

// chunked is the delta rule as matmuls. Take a chunk that starts from the state S, with its tokens as the rows of Q, K and V.
// Let γᵢ be the product of the decays up to token i, and Dᵢⱼ = γᵢ/γⱼ for j ≤ i. The updates U then solve a triangular system:
//
//	(I + A)·U = β·(V − γ·K·S)    where A is β·(K·Kᵀ)∘D below the diagonal
//	output = γ·Q·S + ((Q·Kᵀ)∘D)·U
//	next S = γ_last·S + (K·γ_last/γ)ᵀ·U
//
// Only S passes from chunk to chunk, and all else is computed for every chunk at once.
// Arrays are [n, h, …]: n counts chunks, and i and j a chunk's tokens.
type chunked struct {
	layout            Chunks[*Node]
	query, key, value *Node
	rate              *Node // β [i, 1]
	fromStart, toEnd  *Node // γ and γ_last/γ [i, 1]
	overall           *Node // γ_last [1, 1]
	between           *Node // D [i, j]
	overlaps, inverse *Node // A and (I + A)⁻¹ [i, j]
	scores            *Node // (Q·Kᵀ)∘D [i, j]
	reads             *Node // (I + A)⁻¹·β·γ·K [i, k], by which U depends on S
	updates           *Node // U [i, v]
	states            *Node // [n + 1, h, k, v]: zeros, and then the state after each chunk
}

func newChunked(layout Chunks[*Node], in Delta) *chunked {
	c := &chunked{layout: layout}
	c.query, c.key, c.value = c.byChunk(in.Query), c.byChunk(in.Key), c.byChunk(in.Value)
	c.rate = Exp(c.byChunk(InsertAxes(in.LogRate, -1)))
	logDecay := c.byChunk(InsertAxes(in.LogDecay, -1))

	logFromStart := ReduceAndKeep(keepWhere(GreaterOrEqual, Transpose(logDecay, 2, 3)), ReduceSum, 3)
	logOverall := SliceAxis(logFromStart, 2, AxisElem(chunkLength-1))
	c.fromStart = Exp(logFromStart)
	c.toEnd = Exp(Sub(logOverall, logFromStart))
	c.overall = Exp(logOverall)
	c.between = keepWhere(GreaterOrEqual, Exp(keepWhere(GreaterOrEqual, Sub(logFromStart, Transpose(logFromStart, 2, 3)))))

	c.overlaps = keepWhere(GreaterThan, Mul(Mul(c.rate, c.between), device.Product("nhik,nhjk->nhij", c.key, c.key)))
	c.inverse = invertUnitTriangle(c.overlaps)
	c.scores = Mul(c.between, device.Product("nhik,nhjk->nhij", c.query, c.key))
	c.reads = device.Product("nhij,nhjk->nhik", c.inverse, Mul(Mul(c.rate, c.fromStart), c.key))
	c.passStates()
	return c
}

// byChunk arranges x [t, h, d] as [n, h, i, d], in f32. A padding token's zeros leave the state alone.
func (c *chunked) byChunk(x *Node) *Node {
	return device.Widen(Transpose(takeOrZero(x, c.layout.Nodes), 1, 2))
}

// byToken is the inverse of byChunk.
func (c *chunked) byToken(x *Node) *Node {
	return takeOrZero(Reshape(Transpose(x, 1, 2), -1, x.Shape().Dim(1), x.Shape().Dim(3)), c.layout.Places)
}

// keepWhere broadcasts x to [n, h, i, j], with zeros where the test of i and j fails.
func keepWhere(test func(i, j *Node) *Node, x *Node) *Node {
	x = BroadcastToDims(x, x.Shape().Dim(0), x.Shape().Dim(1), chunkLength, chunkLength)
	indexes := shapes.Make(dtypes.Int32, x.Shape().Dimensions...)
	return Where(test(Iota(x.Graph(), indexes, 2), Iota(x.Graph(), indexes, 3)), x, ZerosLike(x))
}

// invertUnitTriangle gives (I + below)⁻¹ by inverting diagonal blocks of twice the size each round. The power series
// would take as many matmuls, but its terms grow huge when a key repeats.
func invertUnitTriangle(below *Node) *Node {
	multiply := func(a, b *Node) *Node { return Einsum("nhij,nhjl->nhil", a, b) }
	joinsBlocksOf := func(size int) func(i, j *Node) *Node {
		return func(i, j *Node) *Node {
			return Equal(Div(BitwiseXor(i, j), Scalar(i.Graph(), i.DType(), size)), OnesLike(i))
		}
	}
	inverse := Sub(keepWhere(Equal, OnesLike(below)), keepWhere(joinsBlocksOf(1), below))
	for size := 2; size < chunkLength; size *= 2 {
		inverse = Sub(inverse, multiply(multiply(inverse, keepWhere(joinsBlocksOf(size), below)), inverse))
	}
	return inverse
}

// passStates goes through the chunks in order, in which a parent comes before its children.
func (c *chunked) passStates() {
	size := c.key.Shape().Dimensions
	g := c.key.Graph()
	parents, overall := c.layout.Parents, c.overall
	reads := device.Narrow(c.reads)
	writes := device.Narrow(Mul(c.toEnd, c.key))
	c.updates = device.Product("nhij,nhjv->nhiv", c.inverse, Mul(c.rate, c.value)) // as yet without S's part
	c.states = Zeros(g, shapes.Make(c.key.DType(), size[0]+1, size[1], size[3], c.value.Shape().Dim(3)))
	repeat(size[0], []**Node{&c.states, &c.updates, &parents, &overall, &reads, &writes}, func(chunk *Node) {
		state := element(c.states, element(parents, chunk))
		update := Sub(element(c.updates, chunk), device.Product("hik,hkv->hiv", element(reads, chunk), state))
		next := Add(Mul(element(overall, chunk), state), device.Product("hik,hiv->hkv", element(writes, chunk), update))
		c.states = withElement(c.states, Add(chunk, integer(g, 1)), next)
		c.updates = withElement(c.updates, chunk, update)
	})
}

// firstStates is each chunk's S.
func (c *chunked) firstStates() *Node { return Gather(c.states, InsertAxes(c.layout.Parents, -1)) }

func (c *chunked) output() *Node {
	fromState := Mul(c.fromStart, device.Product("nhik,nhkv->nhiv", c.query, c.firstStates()))
	return Add(fromState, device.Product("nhij,nhjv->nhiv", c.scores, c.updates))
}

// passStatesBackward gives the gradients of each chunk's next S, which is the sum of its children's, and of U.
func (c *chunked) passStatesBackward(dOutput *Node) (dNextStates, dUpdates *Node) {
	count := c.key.Shape().Dim(0)
	g := c.key.Graph()
	parents, overall := c.layout.Parents, c.overall
	reads := device.Narrow(c.reads)
	writes := device.Narrow(Mul(c.toEnd, c.key))
	fromOutput := device.Product("nhik,nhiv->nhkv", Mul(c.fromStart, c.query), dOutput)
	dUpdates = device.Product("nhij,nhiv->nhjv", c.scores, dOutput)
	dStates := ZerosLike(c.states)
	repeat(count, []**Node{&dStates, &dUpdates, &parents, &overall, &reads, &writes, &fromOutput}, func(round *Node) {
		chunk := Sub(integer(g, count-1), round)
		parent := element(parents, chunk)
		dNext := element(dStates, Add(chunk, integer(g, 1)))
		dUpdate := Add(element(dUpdates, chunk), device.Product("hik,hkv->hiv", element(writes, chunk), dNext))
		dState := Add(Mul(element(overall, chunk), dNext), element(fromOutput, chunk))
		dState = Sub(dState, device.Product("hik,hiv->hkv", element(reads, chunk), dUpdate))
		dStates = withElement(dStates, parent, Add(element(dStates, parent), dState))
		dUpdates = withElement(dUpdates, chunk, dUpdate)
	})
	return Slice(dStates, AxisRangeToEnd(1)), dUpdates
}

// backward gives the inputs' gradients, with a query and a key for every head.
func (c *chunked) backward(dOutput *Node) Delta {
	dOutput = c.byChunk(dOutput)
	states := c.firstStates()
	dNextStates, dUpdates := c.passStatesBackward(dOutput)
	rowSums := func(x *Node) *Node { return ReduceAndKeep(x, ReduceSum, 3) }

	dSystem := device.Product("nhij,nhiv->nhjv", c.inverse, dUpdates) // of the system's right side
	dOverlaps := Neg(keepWhere(GreaterThan, device.Product("nhiv,nhjv->nhij", dSystem, c.updates)))
	dScores := device.Product("nhiv,nhjv->nhij", dOutput, c.updates)
	dValue := Mul(c.rate, dSystem)

	// Queries and keys read S, keys write the next S, and both meet the chunk's other keys.
	dQueryReading := Mul(c.fromStart, device.Product("nhiv,nhkv->nhik", dOutput, states))
	dKeyReading := Neg(Mul(c.fromStart, device.Product("nhiv,nhkv->nhik", dValue, states)))
	dKeyWriting := Mul(c.toEnd, device.Product("nhiv,nhkv->nhik", c.updates, dNextStates))
	dQueryKey := Mul(dScores, c.between)
	dKeyKey := Mul(Mul(dOverlaps, c.rate), c.between)
	dQuery := Add(dQueryReading, device.Product("nhij,nhjk->nhik", dQueryKey, c.key))
	dKey := Add(Add(dKeyReading, dKeyWriting), device.Product("nhij,nhik->nhjk", dQueryKey, c.query))
	dKey = Add(dKey, device.Product("nhij,nhjk->nhik", Add(dKeyKey, Transpose(dKeyKey, 2, 3)), c.key))

	// A token's decay is a factor of its own γ and of all later ones.
	dLogBetween := Add(Mul(dScores, c.scores), Mul(dOverlaps, c.overlaps))
	dLogToEnd := rowSums(Mul(c.key, dKeyWriting))
	dLogFromStart := Sub(rowSums(Add(Mul(c.query, dQueryReading), Mul(c.key, dKeyReading))), dLogToEnd)
	dLogFromStart = Add(dLogFromStart, rowSums(Sub(dLogBetween, Transpose(dLogBetween, 2, 3))))
	dLogOverall := ReduceAndKeep(dLogToEnd, ReduceSum, 2)
	dLogOverall = Add(dLogOverall, Mul(c.overall, ReduceAndKeep(Mul(states, dNextStates), ReduceSum, 2, 3)))
	dLogDecay := Add(dLogOverall, rowSums(keepWhere(LessOrEqual, Transpose(dLogFromStart, 2, 3))))

	return Delta{
		Query: c.byToken(dQuery), Key: c.byToken(dKey), Value: c.byToken(dValue),
		LogDecay: Squeeze(c.byToken(dLogDecay), 2),
		LogRate:  Squeeze(c.byToken(rowSums(Mul(dSystem, c.updates))), 2),
	}
}
