package model

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// backward is forward read from the bottom up. It adds the weights' gradients to sums, whose
// frozen entries are nil, and returns the gradient of the layer's input.
func (b *block) backward(dOutput *Node, tree treeHistory, sums *layer[*Node]) *Node {
	w, saved := &b.weights, &b.saved
	norm := b.settings.norm

	down := b.projectBackward(w.down, &sums.down, saved.low.down, normBackward(norm, nil, saved.mlpOutput, w.mlpOutputNorm, dOutput, &sums.mlpOutputNorm))
	dGate, dUp, activated := b.settings.activation.Backward(saved.gate, saved.up, inputGradient(down))
	addWeightGradients(activated, down)
	inputs := b.gateAndUpBackward(dGate, dUp, sums)
	addWeightGradients(b.normalized(saved.residual, w.mlpNorm).Value(), inputs...)
	dResidual := normBackward(norm, dOutput, saved.residual, w.mlpNorm, inputGradient(inputs...), &sums.mlpNorm)

	dProjected := normBackward(norm, nil, saved.attentionOutput, w.attentionOutputNorm, dResidual, &sums.attentionOutputNorm)
	output := b.projectBackward(w.output, &sums.output, saved.low.output, dProjected)
	mixBackward := b.attentionBackward
	if b.settings.isDeltaNet() {
		mixBackward = b.deltaNetBackward
	}
	mixed, inputs := mixBackward(inputGradient(output), tree, sums)
	addWeightGradients(mixed, output)
	addWeightGradients(b.normalized(saved.input, w.attentionNorm).Value(), inputs...)
	return normBackward(norm, dResidual, saved.input, w.attentionNorm, inputGradient(inputs...), &sums.attentionNorm)
}

func (b *block) gateAndUpBackward(dGate, dUp *Node, sums *layer[*Node]) []projection {
	w, low := &b.weights, &b.saved.low
	if w.up.weight == nil {
		return []projection{b.projectBackward(w.gate, &sums.gate, low.gate, Concatenate([]*Node{dGate, dUp}, 1))}
	}
	return []projection{b.projectBackward(w.gate, &sums.gate, low.gate, dGate), b.projectBackward(w.up, &sums.up, low.up, dUp)}
}

// attentionBackward takes the gradient of attention's result. It gives that result again, and the projections of the layer's input.
func (b *block) attentionBackward(dMixed *Node, tree treeHistory, sums *layer[*Node]) (mixed *Node, inputs []projection) {
	w, saved := &b.weights, &b.saved
	mixed, dAttended := flat(saved.attended), dMixed
	var dGate *Node
	if b.settings.gatedAttention {
		dGate, dAttended, mixed = kernels.SigmoidGate.Backward(saved.outputGate, mixed, dMixed)
	}
	dQuery, dKey, dValue := kernels.TreeAttentionBackward(tree.Tree, saved.query, saved.key, saved.value,
		saved.attended, saved.logSum, Reshape(dAttended, saved.attended.Shape().Dimensions...))
	dQuery = b.rotation.UndoScaled(b.byHead(dQuery), b.settings.queryScale)
	dKey = b.rotation.Undo(dKey)
	if w.queryNorm != nil {
		dQuery = normBackward(b.settings.norm, nil, byGain(saved.rawQuery, w.queryNorm), w.queryNorm, byGain(dQuery, w.queryNorm), &sums.queryNorm)
		dKey = normBackward(b.settings.norm, nil, byGain(saved.rawKey, w.keyNorm), w.keyNorm, byGain(dKey, w.keyNorm), &sums.keyNorm)
	}
	if b.settings.gatedAttention {
		dQuery = Concatenate([]*Node{b.byHead(kernels.Narrow(dQuery)), b.byHead(dGate)}, 2)
	}
	if w.key.weight == nil {
		dFused := Concatenate([]*Node{flat(kernels.Narrow(dQuery)), flat(kernels.Narrow(dKey)), flat(dValue)}, 1)
		return mixed, []projection{b.projectBackward(w.query, &sums.query, saved.low.query, dFused)}
	}
	return mixed, []projection{
		b.projectBackward(w.query, &sums.query, saved.low.query, flat(dQuery)),
		b.projectBackward(w.key, &sums.key, saved.low.key, flat(dKey)),
		b.projectBackward(w.value, &sums.value, saved.low.value, flat(dValue)),
	}
}

// projection is a linear layer in the backward pass.
type projection struct {
	weights   linear[*Node]
	sums      *linear[*Node]
	dOutput   *Node // [t, out]
	low, dLow *Node // [t, rank], each times the adapter's scale; nil without one
}

// projectBackward begins the backward pass of project. inputGradient and addWeightGradients finish it.
func (b *block) projectBackward(weights linear[*Node], sums *linear[*Node], low, dOutput *Node) projection {
	p := projection{weights: weights, sums: sums, dOutput: kernels.Narrow(dOutput)}
	if low != nil {
		p.low = kernels.NarrowScaled(low, b.settings.loraScale)
		p.dLow = kernels.NarrowSum(nil, kernels.Product("to,or->tr", p.dOutput, kernels.NarrowScaled(weights.loraB, b.settings.loraScale)))
	}
	return p
}

// inputGradient is the gradient of the x [t, in] that all the projections read.
func inputGradient(projections ...projection) *Node {
	var terms []kernels.Term
	for _, p := range projections {
		terms = append(terms, kernels.Product("to,oi->ti", p.dOutput, p.weights.weight))
		if p.dLow != nil {
			terms = append(terms, kernels.Product("tr,ri->ti", p.dLow, p.weights.loraA))
		}
	}
	return kernels.NarrowSum(nil, terms...)
}

// addWeightGradients adds the gradients of the projections' own weights to their sums. x is their input.
func addWeightGradients(x *Node, projections ...projection) {
	add := func(sum **Node, dResult, operand *Node) {
		if *sum != nil {
			*sum = kernels.Sum(*sum, kernels.Product("to,ti->oi", dResult, operand))
		}
	}
	for _, p := range projections {
		add(&p.sums.weight, p.dOutput, x)
		add(&p.sums.loraA, p.dLow, x)
		add(&p.sums.loraB, p.dOutput, p.low)
		addColumnSums(&p.sums.bias, p.dOutput)
	}
}

// addColumnSums adds the gradient of a vector that every row of [t, n] had added to it, if the vector has a sum.
func addColumnSums(sum **Node, dRows *Node) {
	if *sum != nil {
		*sum = Add(*sum, ReduceSum(device.Widen(dRows), 0))
	}
}

// normBackward returns x's gradient plus any base, and adds the gain's to its sum if it has one. Without a gain there is no norm.
func normBackward(norm kernels.Norm, base, x, gain, dy *Node, gainSum **Node) *Node {
	switch {
	case gain == nil && base == nil:
		return dy
	case gain == nil:
		return Add(base, device.Widen(dy))
	case *gainSum != nil:
		addColumnSums(gainSum, Reshape(Mul(device.Widen(dy), kernels.Normalized(x, norm.Epsilon)), -1, gain.Shape().Size()))
	}
	return norm.Backward(base, x, gain, dy)
}
