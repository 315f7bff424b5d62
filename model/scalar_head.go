package model

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
)

// scalarHead reads one number from a hidden state:
//
//	weight · hidden state + bias + likelihood · log π(the solution so far)
//
// A reward model reads a logit at each step's last token, and PPO a value before every token.
//
// A new reward head learns which problems are hard long before it learns to check a step. The model's
// own likelihood already tells a wrong step from a right one, so the last term makes it useful from the start.
type scalarHead struct {
	weight, bias *Weight
	likelihood   *Weight // nil in a plain head
	values       bool

	hidden linear[*Weight] // a published head may first take the hidden state through this and a ReLU; it is never trained
}

func (s *scalarHead) parameters() []*Weight {
	return []*Weight{s.weight, s.bias, s.likelihood, s.hidden.weight, s.hidden.bias}
}

// needsLogProbs is true also of a model with no such head.
func (s *scalarHead) needsLogProbs() bool { return s == nil || s.values || s.likelihood != nil }

func (s *scalarHead) file() string {
	if s.values {
		return valueHeadFile
	}
	return RewardHeadFile
}

// places lists where in a row the head is read, each as the number of tokens up to there.
func (s *scalarHead) places(row data.Sequence) (ends []int) {
	if !s.values {
		return row.StepEnds
	}
	for end := row.Start; end < len(row.IDs); end++ {
		ends = append(ends, end)
	}
	return ends
}

func (s *scalarHead) field(output *Output) *[]float64 {
	if s.values {
		return &output.Values
	}
	return &output.StepLogits
}

// readings is the tree nodes at which the scalar head is read, for all of a pass's rows in order.
type readings struct {
	nodes  *device.Buffer
	inputs []*device.Buffer // scalars' arguments
}

// scalars is the head's formula. It takes the head's parameters, the final norm's gain, the hidden states [readings, hidden size]
// and the log-probabilities so far [readings].
func scalars(in []*Node, norm kernels.Norm) *Node {
	var weight, bias, likelihood, hiddenWeight, hiddenBias, gain, states, soFar *Node
	fill(in, &weight, &bias, &likelihood, &hiddenWeight, &hiddenBias, &gain, &states, &soFar)
	features := kernels.Normalized(states, norm.Epsilon)
	gain = InsertAxes(norm.Gain(gain), 0)
	if hiddenWeight == nil {
		weight = Mul(gain, weight)
	} else {
		features = MaxScalar(Add(Einsum("ti,oi->to", Mul(features, gain), hiddenWeight), InsertAxes(hiddenBias, 0)), 0)
	}
	numbers := Add(ReduceSum(Mul(features, weight), 1), bias)
	if likelihood != nil {
		numbers = Add(numbers, Mul(likelihood, soFar))
	}
	return numbers
}

func (h *head) readScalars() {
	var nodes []int32
	var soFar []float64
	for r, row := range h.rows {
		for _, end := range h.scalar.places(row) {
			nodes = append(nodes, h.tree.Paths[r][end-1])
		}
		soFar = append(soFar, h.logProbsSoFar(r)...)
	}
	size := bucket(h.device, powerOfTwo(len(nodes))) // few sizes, since the program is quick to run and slow to compile
	norm := h.Config.norm()
	h.readings.nodes = h.scope.Keep(h.device.Ints(pad(nodes, size), size))
	h.readings.inputs = append(Values(h.scalar.parameters()), h.norm.Value,
		h.scope.Keep(h.gather(h.hiddenState, h.readings.nodes)), h.scope.Keep(h.device.Floats(pad(soFar, size), size)))
	numbers := h.scope.Keep(h.device.Run(device.Name{Program: "scalars", Settings: norm}, h.readings.inputs, func(in []*Node) []*Node {
		return []*Node{scalars(in, norm)}
	})[0]).Floats()
	for r, row := range h.rows {
		count := len(h.scalar.places(row))
		*h.scalar.field(&h.outputs[r]) = slices.Clip(numbers[:count])
		numbers = numbers[count:]
	}
}

// logProbsSoFar is the log-probability of row r up to each of its places, or zeros for a head that does not use it.
func (h *head) logProbsSoFar(r int) []float64 {
	row := h.rows[r]
	ends := h.scalar.places(row)
	soFar := make([]float64, len(ends))
	if h.scalar.likelihood == nil {
		return soFar
	}
	sum := 0.0
	t := row.Start
	for i, end := range ends {
		for ; t < end; t++ {
			sum += h.outputs[r].LogProbs[t-row.Start]
		}
		soFar[i] = sum
	}
	return soFar
}

// readScalarsBackward adds the readings' gradients to the hidden states' and the edges'.
func (h *head) readScalarsBackward(gradients []Output, dHidden *device.Buffer, dEdges []float64) {
	var dNumbers []float64
	for r, row := range h.rows {
		dNumbers = append(dNumbers, pad(*h.scalar.field(&gradients[r]), len(h.scalar.places(row)))...)
	}
	size := h.readings.nodes.Shape().Size()
	norm := h.Config.norm()
	inputs := append([]*device.Buffer{h.scope.Keep(h.device.Floats(pad(dNumbers, size), size))}, h.readings.inputs...)
	sums := Gradients(append(h.scalar.parameters(), h.norm))
	results := h.scope.KeepAll(h.device.Update(device.Name{Program: "scalars_backward", Settings: norm}, sums, inputs, func(sums, in []*Node) []*Node {
		dNumbers, arguments := in[0], in[1:]
		weightedSum := ReduceAllSum(Mul(scalars(arguments, norm), dNumbers))
		for i := range sums {
			if sums[i] != nil {
				sums[i] = Add(sums[i], Gradient(weightedSum, arguments[i])[0])
			}
		}
		return Gradient(weightedSum, arguments[len(sums):]...)
	}))
	h.scatterAdd(dHidden, h.readings.nodes, results[0], 1)
	if h.scalar.likelihood == nil {
		return
	}
	dSoFar := results[1].Floats()
	for r, row := range h.rows {
		for _, end := range h.scalar.places(row) {
			for _, edge := range h.edges[r][:end-row.Start] {
				dEdges[edge] += dSoFar[0]
			}
			dSoFar = dSoFar[1:]
		}
	}
}
