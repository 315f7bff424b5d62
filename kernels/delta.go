package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Delta is the inputs of the gated delta rule (Yang, Kautz and Hatamizadeh, 2024), or their gradients.
// Each head has a state S [k, v], which starts at zero. A token with decay α and rate β takes its parent's S, and does
//
//	u = β·(value − α·Sᵀ·key)
//	S ← α·S + key·uᵀ
//	output = Sᵀ·query
//
// No mask can share a state among branches, so a tree forks it. DeltaStep is this rule as it stands, and
// so is the CPU kernel. The graph over a tree is the chunked form, in delta_chunks.go.
type Delta struct {
	Query, Key        *Node // [t, key heads, k]; neighbouring heads share one of these
	Value             *Node // [t, h, v]
	LogDecay, LogRate *Node // [t, h], in f32
}

// forEveryHead repeats the query and the key for the heads that share them.
func (in Delta) forEveryHead() Delta {
	size := in.Key.Shape().Dimensions
	heads := in.Value.Shape().Dim(1)
	repeat := func(x *Node) *Node {
		return Reshape(BroadcastToDims(InsertAxes(x, 2), size[0], size[1], heads/size[1], size[2]), size[0], heads, size[2])
	}
	in.Query, in.Key = repeat(in.Query), repeat(in.Key)
	return in
}

// DeltaResult is what the delta rule gives over a tree.
type DeltaResult struct {
	Output  *Node // [t, h, v]
	Updates *Node // u, for the backward pass; nil if that computes it again
	States  *Node // [n, h, k, v], after each of the nodes that were asked for
}

// TreeDelta runs the delta rule along every path of a tree. It also gives the states at stateNodes [n], unless that is nil.
// There −1 gives zeros.
func TreeDelta(tree Tree, chunks Chunks[*Node], in Delta, stateNodes *Node) (result DeltaResult) {
	if onCPU(in.Key, deltaNetName) {
		return cpuTreeDelta(tree, in, stateNodes)
	}
	c := newChunked(chunks, in.forEveryHead())
	result.Output = device.Narrow(c.byToken(c.output()))
	if stateNodes != nil {
		places := takeOrZero(AddScalar(chunks.Places, chunkLength), stateNodes)
		result.States = Gather(c.states, InsertAxes(Div(places, Scalar(places.Graph(), places.DType(), chunkLength)), -1))
	}
	return result
}

// TreeDeltaBackward takes TreeDelta's arguments and Updates, and gives gradients in f32.
func TreeDeltaBackward(tree Tree, chunks Chunks[*Node], in Delta, updates, dOutput *Node) (d Delta) {
	if onCPU(in.Key, deltaNetName) {
		d = cpuTreeDeltaBackward(tree, in, updates, dOutput)
	} else {
		d = newChunked(chunks, in.forEveryHead()).backward(dOutput)
	}
	size := in.Key.Shape().Dimensions
	sumSharers := func(x *Node) *Node { return ReduceSum(Reshape(x, size[0], size[1], -1, size[2]), 2) }
	d.Query, d.Key = sumSharers(d.Query), sumSharers(d.Key)
	return d
}

// DeltaStep runs one token a row, from states [r, h, k, v] in f32.
func DeltaStep(in Delta, states *Node) (output, nextStates *Node) {
	if onCPU(in.Key, deltaNetName) {
		return cpuDeltaStep(in, states)
	}
	in = in.forEveryHead()
	query := InsertAxes(device.Widen(in.Query), -1)
	key := InsertAxes(device.Widen(in.Key), -1)
	decayed := Mul(states, InsertAxes(Exp(in.LogDecay), -1, -1))
	update := Mul(InsertAxes(Exp(in.LogRate), -1), Sub(device.Widen(in.Value), ReduceSum(Mul(decayed, key), 2)))
	nextStates = Add(decayed, Mul(key, InsertAxes(update, 2)))
	return device.Narrow(ReduceSum(Mul(nextStates, query), 2)), nextStates
}
