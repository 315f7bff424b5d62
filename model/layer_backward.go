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
	tree.Window = b.window

	gate, up := device.Widen(saved.gate), device.Widen(saved.up)
	dActivated := b.projectBackward(swiGLU(gate, up), saved.lowDown, projection{w.down, &sums.down, dOutput})
	dGate, dUp := swiGLUBackward(gate, up, dActivated)
	dNormed := b.projectBackward(rmsNorm(saved.residual, w.mlpNorm, b.normEpsilon), saved.lowGateUp,
		projection{w.gate, &sums.gate, dGate}, projection{w.up, &sums.up, dUp})
	dResidual := Add(dOutput, rmsNormBackward(saved.residual, w.mlpNorm, b.normEpsilon, dNormed, &sums.mlpNorm))

	dAttended := b.projectBackward(flat(saved.attended), saved.lowOutput, projection{w.output, &sums.output, dResidual})
	dQuery, dKey, dValue := kernels.TreeAttentionBackward(tree, saved.query, saved.key, saved.value,
		saved.attended, saved.logSum, Reshape(dAttended, saved.attended.Shape().Dimensions...))
	dQuery, dKey = b.rotation.inverse().apply(b.byHead(dQuery)), b.rotation.inverse().apply(dKey)
	if w.queryNorm != nil {
		dQuery = rmsNormBackward(device.Widen(saved.rawQuery), w.queryNorm, b.normEpsilon, dQuery, &sums.queryNorm)
		dKey = rmsNormBackward(device.Widen(saved.rawKey), w.keyNorm, b.normEpsilon, dKey, &sums.keyNorm)
	}
	dNormed = b.projectBackward(rmsNorm(saved.input, w.attentionNorm, b.normEpsilon), saved.lowQueryKeyValue,
		projection{w.query, &sums.query, flat(dQuery)}, projection{w.key, &sums.key, flat(dKey)},
		projection{w.value, &sums.value, flat(dValue)})
	return Add(dResidual, rmsNormBackward(saved.input, w.attentionNorm, b.normEpsilon, dNormed, &sums.attentionNorm))
}

// projection is a linear layer in the backward pass.
type projection struct {
	weights linear[*Node]
	sums    *linear[*Node]
	dOutput *Node // [t, out]
}

// projectBackward undoes project, and returns the gradient of x.
func (b *block) projectBackward(x, low *Node, projections ...projection) (dx *Node) {
	var adapted []projection
	var linears []linear[*Node]
	var dLows []*Node
	var terms []kernels.Term
	offset := 0
	for _, p := range projections {
		terms = append(terms, kernels.Term{Equation: "to,oi->ti", LHS: p.dOutput, RHS: p.weights.weight})
		if p.sums.weight != nil {
			p.sums.weight = kernels.AddProducts(p.sums.weight, kernels.Term{Equation: "to,ti->oi", LHS: p.dOutput, RHS: x})
		}
		accumulate(&p.sums.bias, ReduceSum(p.dOutput, 0))
		if p.weights.loraB != nil {
			accumulate(&p.sums.loraB, Transpose(kernels.Product("tr,to->ro", cutRank(low, 1, &offset, p.weights), p.dOutput), 0, 1))
			dLows = append(dLows, kernels.Product("to,or->tr", p.dOutput, p.weights.loraB))
			adapted, linears = append(adapted, p), append(linears, p.weights)
		}
	}
	if adapted != nil {
		dLow := MulScalar(Concatenate(dLows, 1), b.loraScale)
		dLoraA, offset := kernels.Product("tr,ti->ri", dLow, x), 0
		for _, p := range adapted {
			accumulate(&p.sums.loraA, cutRank(dLoraA, 0, &offset, p.weights))
		}
		terms = append(terms, kernels.Term{Equation: "tr,ri->ti", LHS: dLow, RHS: stackLoraA(linears)})
	}
	return kernels.AddProducts(nil, terms...)
}

// accumulate adds a gradient to its sum. A frozen weight has no sum, and the compiler then drops
// the work that made the gradient.
func accumulate(sum **Node, gradient *Node) {
	if *sum != nil {
		*sum = Add(*sum, gradient)
	}
}

// rmsNormBackward uses that, with n = x / rms(x) and dn = dy·gain, dx = (dn − n·mean(dn·n)) / rms(x).
func rmsNormBackward(x, gain *Node, epsilon float64, dy *Node, gainSum **Node) *Node {
	inverse := inverseRMS(x, epsilon)
	normed, dNormed := Mul(x, inverse), Mul(dy, ExpandLeftToRank(gain, x.Rank()))
	accumulate(gainSum, ReduceSum(Reshape(Mul(dy, normed), -1, gain.Shape().Size()), 0))
	return Mul(inverse, Sub(dNormed, Mul(normed, ReduceAndKeep(Mul(dNormed, normed), ReduceMean, -1))))
}

// swiGLUBackward uses that the slope of g·σ(g) is σ(g)·(1 + g·(1 − σ(g))).
func swiGLUBackward(gate, up, dy *Node) (dGate, dUp *Node) {
	sigmoid := Sigmoid(gate)
	slope := Mul(sigmoid, OnePlus(Mul(gate, OneMinus(sigmoid))))
	return Mul(Mul(dy, up), slope), Mul(dy, Mul(gate, sigmoid))
}
