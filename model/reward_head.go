package model

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// rewardHead gives a logit at each step's last token:
//
//	weight · hidden state + bias + likelihood · log π(the solution so far)
//
// A new head learns which problems are hard long before it learns to check a step. The model's own
// likelihood already tells a slip from a sound step, so the last term makes it useful from the start.
type rewardHead struct {
	weight, bias *Weight
	likelihood   *Weight // nil in a plain head
}

func (r *rewardHead) parameters() []*Weight { return []*Weight{r.weight, r.bias, r.likelihood} }

// steps is the step ends of all a pass's rows, one after another.
type steps struct {
	nodes  *device.Buffer
	inputs []*device.Buffer // stepLogits' arguments
}

// stepLogits takes the head's parameters, the final norm's gain, the hidden states [steps, width]
// and the log-probabilities so far [steps].
func stepLogits(in []*Node, epsilon float64) *Node {
	weight, bias, likelihood, gain, states, soFar := in[0], in[1], in[2], in[3], in[4], in[5]
	logits := Add(ReduceSum(Mul(kernels.Normalized(states, epsilon), Mul(InsertAxes(gain, 0), weight)), 1), bias)
	if likelihood != nil {
		logits = Add(logits, Mul(likelihood, soFar))
	}
	return logits
}

func (h *head) scoreSteps() {
	var nodes []int32
	var soFar []float64
	for r, row := range h.rows {
		sum, t := 0.0, row.Start
		for _, end := range row.StepEnds {
			for ; t < end; t++ {
				sum += h.outputs[r].LogProbs[t-row.Start]
			}
			nodes, soFar = append(nodes, h.tree.Paths[r][end-1]), append(soFar, sum)
		}
	}
	size, epsilon := h.bucket(len(nodes)), h.Config.NormEpsilon
	h.steps.nodes = h.scope.Keep(h.device.Ints(pad(nodes, size), size))
	h.steps.inputs = append(Values(h.reward.parameters()), h.norm.Value,
		h.scope.Keep(h.gather(h.hiddenState, h.steps.nodes)), h.scope.Keep(h.device.Floats(pad(soFar, size), size)))
	logits := h.scope.Keep(h.device.Run(device.Name{Program: "step_logits", Settings: epsilon}, h.steps.inputs, func(in []*Node) []*Node {
		return []*Node{stepLogits(in, epsilon)}
	})[0]).Floats()
	for r, row := range h.rows {
		h.outputs[r].StepLogits, logits = logits[:len(row.StepEnds)], logits[len(row.StepEnds):]
	}
}

// scoreStepsBackward adds the step logits' gradients to the hidden states' and the edges'.
func (h *head) scoreStepsBackward(gradients []Output, dHidden *device.Buffer, dEdges []float64) {
	var dLogits []float64
	for r, row := range h.rows {
		dLogits = append(dLogits, pad(gradients[r].StepLogits, len(row.StepEnds))...)
	}
	size, epsilon := h.steps.nodes.Shape().Size(), h.Config.NormEpsilon
	inputs := append([]*device.Buffer{h.scope.Keep(h.device.Floats(pad(dLogits, size), size))}, h.steps.inputs...)
	sums := Gradients(append(h.reward.parameters(), h.norm))
	results := h.scope.KeepAll(h.device.Update(device.Name{Program: "step_logits_backward", Settings: epsilon}, sums, inputs, func(sums, in []*Node) []*Node {
		dLogits, arguments := in[0], in[1:]
		pushed := ReduceAllSum(Mul(stepLogits(arguments, epsilon), dLogits))
		for i := range sums {
			if sums[i] != nil {
				sums[i] = Add(sums[i], Gradient(pushed, arguments[i])[0])
			}
		}
		return Gradient(pushed, arguments[len(sums):]...)
	}))
	h.scatterAdd(dHidden, h.steps.nodes, results[0])

	dSoFar := results[1].Floats()
	for r, row := range h.rows {
		for step, end := range row.StepEnds {
			for _, edge := range h.edges[r][:end-row.Start] {
				dEdges[edge] += dSoFar[step]
			}
		}
		dSoFar = dSoFar[len(row.StepEnds):]
	}
}
