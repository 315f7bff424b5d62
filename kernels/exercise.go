package kernels

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
)

// sizes is the dimensions that an operation is tried at.
type sizes struct {
	tokens, keyHeads, group, headDim, window int
	width, vocabulary                        int
	prompts, lanes, columns                  int // of decoding
}

// exercise is random inputs, and a graph that puts them through an operation.
type exercise struct {
	inputs []*device.Buffer
	build  func(in []*Node) []*Node
}

// exercises has one for each operation. Tests and trials both compare kernels on them.
var exercises = map[string]func(maker) exercise{
	matmulName:          maker.matmul,
	treeAttentionName:   maker.treeAttention,
	logProbsName:        maker.logProbs,
	decodeAttentionName: maker.decodeAttention,
	sampleName:          maker.sample,
	rowwiseName:         maker.rowwise,
	deltaNetName:        maker.deltaNet,
}

// maker generates an exercise's inputs.
type maker struct {
	sizes
	device *device.Device
	random *rand.Rand
}

func newMaker(d *device.Device, s sizes) maker { return maker{s, d, rand.New(rand.NewPCG(1, 2))} }

func (m maker) normal(deviation float64, dimensions ...int) checkpoints.Tensor {
	values := make([]float64, floats(dimensions...).Size())
	for i := range values {
		values[i] = deviation * m.random.NormFloat64()
	}
	return checkpoints.FromFloats(checkpoints.F32, values, dimensions...)
}

// operands is standard normal values in the matmul operand type.
func (m maker) operands(dimensions ...int) *device.Buffer {
	return m.device.Upload(m.normal(1, dimensions...), m.device.Operand())
}

// cached is standard normal values, in the type that the KV cache has once there are kernels.
func (m maker) cached(dimensions ...int) *device.Buffer {
	if m.device.ChosenPrecision() == device.Int16 {
		return m.device.Upload(m.normal(1, dimensions...), dtypes.Float16)
	}
	return m.operands(dimensions...)
}

func (m maker) floats(deviation float64, dimensions ...int) *device.Buffer {
	return m.device.Upload(m.normal(deviation, dimensions...), m.device.Float())
}

func (m maker) ids(count, limit int) *device.Buffer {
	ids := make([]int32, count)
	for i := range ids {
		ids[i] = m.random.Int32N(int32(limit))
	}
	return m.device.Ints(ids, count)
}

// matmul has each form, with a base, with a second term, with a result in the operand type, and with quantized operands.
// It also has linear layers of several kinds, after each kind of input.
func (m maker) matmul() exercise {
	const rank = 6
	t, in, out := m.tokens, m.width, m.keyHeads*m.group*m.headDim
	blocks := (in + Block - 1) / Block * Block
	return exercise{[]*device.Buffer{m.operands(t, in), m.operands(out, in), m.operands(t, out), m.floats(1, t, rank), m.floats(1, out, rank), m.floats(9, t, out), m.floats(9, out, in),
		m.operands(t, blocks), m.operands(out, blocks), m.floats(0.1, rank, in), m.floats(9, out), m.floats(1, in), m.floats(3, t, in)},
		func(in []*Node) []*Node {
			x, weight, dy, low, loraB := in[0], in[1], in[2], in[3], in[4]
			int8s := Int8.Quantize(in[8])
			nf4s := NF4.Quantize(in[8])
			loraA, bias, gain, wide := in[9], in[10], in[11], in[12]
			adapted := Linear{Weight: weight, Bias: bias, LoRAA: loraA, LoRAB: loraB, LoRAScale: 2}
			smaller := Linear{Weight: loraA, LoRAA: Neg(loraA), LoRAB: Slice(Concatenate([]*Node{low, low, low}, 0), AxisRange(0, rank)), LoRAScale: 1}
			three := Project(Norm{Epsilon: 0.5, Offset: 1}.Input(wide, gain), smaller, Linear{Weight: weight}, adapted)
			added := AddProjection(in[5], GELUGate.Input(wide, x), adapted)
			quantized := Project(AsInput(in[7]), Linear{Weight: nf4s}, Linear{Weight: int8s, Bias: bias})
			return []*Node{
				three[0].Output, three[0].Low, three[1].Output, three[2].Output, three[2].Low, added.Output, added.Low, quantized[0].Output, quantized[1].Output,
				Sum(in[5], Product("ti,oi->to", in[7], int8s), Product("ti,oi->to", in[7], nf4s), Product("tr,or->to", low, loraB)),
				Sum(in[5], Product("ti,oi->to", Int8.Quantize(in[7]), int8s), Product("tr,or->to", low, loraB)),
				Sum(nil, Product("to,oi->ti", dy, nf4s), Product("to,oi->ti", dy, int8s)),
				Sum(in[5], Product("ti,oi->to", x, weight), Product("tr,or->to", low, loraB)),
				NarrowSum(nil, Product("to,oi->ti", dy, weight)),
				Sum(in[6], Product("to,ti->oi", dy, x)),
			}
		}}
}

// tree's rows branch off one another at random places, or start new trees.
func (m maker) tree() data.Tree {
	rows := [][]int32{nil}
	for id := int32(0); int(id) < m.tokens; {
		row := rows[len(rows)-1]
		row = slices.Clone(row[:m.random.IntN(len(row)+1)*min(1, m.random.IntN(4))])
		length := 1 + m.random.IntN(m.tokens/3+1)
		for range min(length, m.tokens-int(id)) {
			row = append(row, id)
			id++
		}
		rows = append(rows, row)
	}
	return data.NewTree(rows)
}

// treeAttention also puts the tree after itself, with its roots at various anchors.
func (m maker) treeAttention() exercise {
	tree := m.tree()
	t := m.tokens
	query := []int{t, m.keyHeads, m.group, m.headDim}
	var anchors, laterDepths []int32
	var anchor, above int32
	for _, depth := range tree.Depths {
		if depth == 0 {
			anchor = int32(len(anchors)*7%(t+1)) - 1
			above = 0
		}
		if depth == 0 && anchor >= 0 {
			above = tree.Depths[anchor] + 1
		}
		anchors = append(anchors, anchor)
		laterDepths = append(laterDepths, above+depth)
	}
	return exercise{[]*device.Buffer{m.device.Ints(tree.Depths, t), m.device.Ints(tree.Ends, t), m.operands(query...),
		m.operands(t, m.keyHeads, m.headDim), m.operands(t, m.keyHeads, m.headDim), m.operands(query...),
		m.device.Ints(anchors, t), m.device.Ints(laterDepths, t)},
		func(in []*Node) []*Node {
			tree := Tree{in[0], in[1], m.window}
			attended, logSum := TreeAttention(tree, in[2], in[3], in[4])
			dQuery, dKey, dValue := TreeAttentionBackward(tree, in[2], in[3], in[4], attended, logSum, in[5])
			results := []*Node{attended, Exp(logSum), dQuery, dKey, dValue}
			if m.device.IsGPU() { // which has no kernel for it
				return results
			}
			past := Past[*Node]{Keys: in[4], Values: in[3], Depths: in[0], Ends: in[1], Anchors: in[6]}
			return append(results, TreeAttentionAfter(past, Tree{in[7], in[1], m.window}, in[2], in[3], in[4]))
		}}
}

// deltaNet has values of another size than keys. It asks for the states at an inner node and at none, and takes a step from those.
func (m maker) deltaNet() exercise {
	const taps = 4
	tree := m.tree()
	t, heads, valueDim := m.tokens, m.keyHeads*m.group, m.headDim/2+2
	stateNodes := []int32{int32(t / 2), -1}
	chunks := UploadChunks(m.device, tree, t, stateNodes)
	ints := m.device.Ints
	return exercise{[]*device.Buffer{ints(tree.Depths, t), ints(tree.Ends, t), ints(tree.Parents(), t), ints(stateNodes, 2), chunks.Nodes, chunks.Parents, chunks.Places,
		m.operands(t, m.keyHeads, m.headDim), m.operands(t, m.keyHeads, m.headDim), m.operands(t, heads, valueDim), m.floats(0.3, t, heads), m.floats(1, t, heads),
		m.operands(t, heads, valueDim), m.operands(t, m.width), m.floats(0.5, taps, m.width), m.operands(t, m.width)},
		func(in []*Node) []*Node {
			tree, parents, chunks := Tree{Depths: in[0], Ends: in[1]}, in[2], Chunks[*Node]{in[4], in[5], in[6]}
			unit := func(x *Node) *Node { return device.Narrow(DivScalar(Normalized(x, 0), math.Sqrt(float64(m.headDim)))) }
			inputs := Delta{unit(in[7]), unit(in[8]), in[9], Neg(Square(in[10])), Neg(Abs(in[11]))}
			result := TreeDelta(tree, chunks, inputs, in[3])
			d := TreeDeltaBackward(tree, chunks, inputs, result.Updates, in[12])
			two := func(x *Node) *Node { return Slice(x, AxisRange(0, 2)) }
			output, states := DeltaStep(Delta{two(inputs.Query), two(inputs.Key), two(inputs.Value), two(inputs.LogDecay), two(inputs.LogRate)}, result.States)
			dx, dWeight := TreeConvolutionBackward(parents, in[13], in[14], in[15])
			return append(d.operands(), result.Output, result.States, output, states, TreeConvolution(parents, in[13], in[14]), dx, dWeight)
		}}
}

func (m maker) logProbs() exercise {
	t := min(m.tokens, 512)
	return exercise{[]*device.Buffer{m.floats(0.1, t, m.width), m.operands(m.vocabulary, m.width), m.ids(t, m.vocabulary), m.floats(1, t)},
		func(in []*Node) []*Node {
			s := LogProbs(in[0], in[1], in[2], true)
			dEmbedding := AddEmbeddingGradient(nil, in[0], in[1], in[2], s.LogSum, in[3])
			// The slack grows with a value's size, so the logs lose the part that all of them share.
			uniform := math.Log(float64(m.vocabulary))
			logSum := LogProbs(in[0], in[1], in[2], false).LogSum
			return []*Node{AddScalar(s.LogProbs, uniform), AddScalar(logSum, -uniform), s.Slopes, dEmbedding}
		}}
}

// decodeAttention leaves a seat empty, and gives prompts and rows all manner of lengths.
func (m maker) decodeAttention() exercise {
	rows := max(1, m.prompts*m.lanes-1)
	seated := make([]int32, m.prompts*m.lanes)
	seats := make([]int32, rows)
	promptAges := slices.Repeat([]int32{-1}, rows*m.columns)
	ownAges := slices.Repeat([]int32{-1}, rows*m.columns)
	cursor := m.random.IntN(m.columns)
	for r, seat := range m.random.Perm(len(seated))[:rows] {
		seated[seat] = int32(r)
		seats[r] = int32(seat)
		shared := (seat/m.lanes*37 + m.columns) % (m.columns + 1)
		written := m.random.IntN(m.columns)
		for column := range shared {
			promptAges[r*m.columns+column] = int32(shared + written - column)
		}
		for age := range written + 1 {
			ownAges[r*m.columns+(cursor-age+m.columns)%m.columns] = int32(age)
		}
	}
	cache := func(slots int) *device.Buffer { return m.cached(slots, m.keyHeads, m.columns, m.headDim) }
	ints := m.device.Ints
	return exercise{[]*device.Buffer{ints(seated, m.prompts, m.lanes), ints(seats, rows), ints(promptAges, rows, m.columns), ints(ownAges, rows, m.columns),
		m.operands(rows, m.keyHeads, m.group, m.headDim), cache(m.prompts), cache(m.prompts), cache(rows), cache(rows)},
		func(in []*Node) []*Node {
			return []*Node{DecodeAttention(Seating{in[0], in[1], in[2], in[3], m.window}, in[4], Cache{in[5], in[6]}, Cache{in[7], in[8]})}
		}}
}

// sample returns the entropies, and a hash of each id, so that a neighbouring one does not pass for nearly right.
func (m maker) sample() exercise {
	rows := m.prompts * m.lanes
	spread := 4.0
	if m.vocabulary > 10000 {
		spread = 12 // with thousands of likely ids, the order of a sum would now and then change a sampled id
	}
	uniform := make([]float64, rows)
	for r := range uniform {
		uniform[r] = m.random.Float64()
	}
	return exercise{[]*device.Buffer{m.floats(spread, rows, m.vocabulary), m.device.Floats(uniform, rows)}, func(in []*Node) (results []*Node) {
		for _, s := range []Sampling{{}, {Temperature: 0.8}, {Temperature: 1.5, TopK: 20, TopP: 0.9}} {
			ids, entropy := SampleWithEntropy(s, in[0], in[1])
			results = append(results, Sin(device.Widen(ids)), entropy)
		}
		return results
	}}
}

func (m maker) rowwise() exercise {
	t, half := m.tokens, m.headDim/2
	return exercise{[]*device.Buffer{m.floats(3, t, m.width), m.floats(1, m.width), m.operands(t, m.width), m.operands(t, m.width), m.ids(t, t),
		m.operands(t, m.keyHeads, m.headDim), m.floats(1, t, half), m.floats(1, t, half), m.cached(t, m.keyHeads, 3, m.headDim), m.device.Ints([]int32{1})},
		func(in []*Node) []*Node {
			const epsilon = 0.5 // large, so that leaving it out shows
			x, gain, a, b, indexes, heads := in[0], in[1], in[2], in[3], in[4], in[5]
			rotation := Rotation{in[6], in[7]}
			dGate, dUp, y := SwiGLUBackward(x, a, b)
			dGELU, _, _ := GELUGate.Backward(x, a, b)
			dSigmoid, dGated, _ := SigmoidGate.Backward(x, a, b)
			shifted := Norm{epsilon, 1}
			everyThird := MulScalar(Iota(x.Graph(), shapes.Make(dtypes.Int32, t*m.keyHeads), 0), 3)
			columnTokens := Stack([]*Node{indexes, AddScalar(indexes, -1), AddScalar(ZerosLike(indexes), -1)}, 1)
			partial := Rotation{SliceAxis(in[6], 1, AxisRange(0, half/3)), SliceAxis(in[7], 1, AxisRange(0, half/3))}
			return []*Node{GELUGate.Apply(x, a), SigmoidGate.Apply(x, a), dGELU, dSigmoid, dGated,
				shifted.AddTo(x, a, gain), shifted.Backward(nil, x, gain, a), partial.ApplyScaled(heads, 0.3),
				NarrowScaled(x, 0.3), TakeScaledRows(a, indexes, 3), AddRows(x, indexes, Neg(x)), SetColumn(in[8], in[9], heads), SetColumns(in[8], columnTokens, heads),
				Take(in[8], 0, indexes), Take(Transpose(in[8], 0, 2), 2, indexes), SetRows(in[8], everyThird, Reshape(heads, -1, m.headDim)),
				RMSNorm(x, gain, epsilon), RMSNormBackward(x, x, gain, epsilon, a), RMSNormBackward(nil, a, gain, epsilon, x),
				rotation.Apply(heads), rotation.Undo(heads), SwiGLU(x, a), dGate, dUp, y}
		}}
}
