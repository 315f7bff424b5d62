package model

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// backward is forward read from the bottom up. It adds the weights' gradients to sums, whose
// frozen entries are nil, and returns the gradient of the layer's input.
func (b *block) backward(dOutput *Node, tree kernels.Tree, sums *layer[*Node]) *Node {
	w, saved := &b.weights, &b.saved
	epsilon := b.settings.normEpsilon
	tree.Window = b.settings.window

	down := b.projectBackward(w.down, &sums.down, saved.low.down, dOutput)
	dGate, dUp, activated := kernels.SwiGLUBackward(saved.gate, saved.up, inputGradient(down))
	addWeightGradients(activated, down)
	gate := b.projectBackward(w.gate, &sums.gate, saved.low.gate, dGate)
	up := b.projectBackward(w.up, &sums.up, saved.low.up, dUp)
	addWeightGradients(kernels.RMSNorm(saved.residual, w.mlpNorm, epsilon), gate, up)
	dResidual := rmsNormBackward(dOutput, saved.residual, w.mlpNorm, epsilon, inputGradient(gate, up), &sums.mlpNorm)

	output := b.projectBackward(w.output, &sums.output, saved.low.output, dResidual)
	addWeightGradients(flat(saved.attended), output)
	dQuery, dKey, dValue := kernels.TreeAttentionBackward(tree, saved.query, saved.key, saved.value,
		saved.attended, saved.logSum, Reshape(inputGradient(output), saved.attended.Shape().Dimensions...))
	dQuery = b.rotation.Undo(b.byHead(dQuery))
	dKey = b.rotation.Undo(dKey)
	if w.queryNorm != nil {
		dQuery = rmsNormBackward(nil, saved.rawQuery, w.queryNorm, epsilon, dQuery, &sums.queryNorm)
		dKey = rmsNormBackward(nil, saved.rawKey, w.keyNorm, epsilon, dKey, &sums.keyNorm)
	}
	inputs := []projection{
		b.projectBackward(w.query, &sums.query, saved.low.query, flat(dQuery)),
		b.projectBackward(w.key, &sums.key, saved.low.key, flat(dKey)),
		b.projectBackward(w.value, &sums.value, saved.low.value, flat(dValue)),
	}
	addWeightGradients(kernels.RMSNorm(saved.input, w.attentionNorm, epsilon), inputs...)
	return rmsNormBackward(dResidual, saved.input, w.attentionNorm, epsilon, inputGradient(inputs...), &sums.attentionNorm)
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
		if p.sums.bias != nil {
			p.sums.bias = Add(p.sums.bias, ReduceSum(device.Widen(p.dOutput), 0))
		}
	}
}

// rmsNormBackward returns base plus x's gradient, and adds the gain's to its sum if it has one.
func rmsNormBackward(base, x, gain *Node, epsilon float64, dy *Node, gainSum **Node) *Node {
	if *gainSum != nil {
		*gainSum = Add(*gainSum, ReduceSum(Reshape(Mul(device.Widen(dy), kernels.Normalized(x, epsilon)), -1, gain.Shape().Size()), 0))
	}
	return kernels.RMSNormBackward(base, x, gain, epsilon, dy)
}
