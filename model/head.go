package model

import (
	"cmp"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
)

// head turns a pass's last hidden states into its rows' outputs.
//
// A log-probability belongs to an edge of the tree: the parent's state predicts the child's token.
// Rows that share an edge share its computation, and their gradients add up on it.
type head struct {
	*pass
	rows        []data.Sequence
	training    bool
	hiddenState *device.Buffer
	edges       [][]int // edges[r][t] is the edge that leads to row r's trained token t
	edgeCount   int
	chunks      []chunk
	readings    readings
	outputs     []Output
}

// chunk is as many edges as may have logits at once.
type chunk struct {
	parents                 *device.Buffer // the node that each edge starts from
	targets                 *device.Buffer // the token that it leads to
	states                  *device.Buffer // the parents' hidden states
	logProbs                *device.Buffer
	logSum, hiddenGradients *device.Buffer // LogSum and Slopes of kernels.Scored
}

func chunkSize(d *device.Device) int {
	if d.IsGPU() {
		return 1024
	}
	return 256
}

// readOut computes the rows' outputs. For training it keeps what the head's backward pass needs.
func (p *pass) readOut(hiddenState *device.Buffer, rows []data.Sequence, training bool) *head {
	h := &head{pass: p, rows: rows, training: training, hiddenState: hiddenState, edges: make([][]int, len(rows)), outputs: make([]Output, len(rows))}
	var parents, targets []int32
	type edge struct{ parent, target int32 }
	edgeIndex := map[edge]int{}
	for r, row := range rows {
		if !p.scalar.needsLogProbs() {
			break
		}
		path := p.tree.Paths[r]
		for t := row.Start; t < len(row.IDs); t++ {
			e := edge{path[t-1], row.IDs[t]}
			if _, seen := edgeIndex[e]; !seen {
				edgeIndex[e] = len(parents)
				parents = append(parents, e.parent)
				targets = append(targets, e.target)
			}
			h.edges[r] = append(h.edges[r], edgeIndex[e])
		}
	}
	h.edgeCount = len(parents)

	for start := 0; start < h.edgeCount; start += chunkSize(p.device) {
		end := min(start+chunkSize(p.device), h.edgeCount)
		h.chunks = append(h.chunks, h.score(parents[start:end], targets[start:end]))
	}
	var logProbs []float64 // fetched once all chunks are queued; only the last has padding
	for _, c := range h.chunks {
		logProbs = append(logProbs, c.logProbs.Floats()...)
	}
	for r, edges := range h.edges {
		for _, edge := range edges {
			h.outputs[r].LogProbs = append(h.outputs[r].LogProbs, logProbs[edge])
		}
	}
	if p.scalar != nil {
		h.readScalars()
	}
	return h
}

// finalNorm is the norm before the logits. Dividing its gain by the temperature divides every logit by it.
type finalNorm struct {
	norm        kernels.Norm
	temperature float64
}

func (m *Model) finalNorm() finalNorm {
	return finalNorm{m.Config.norm(), cmp.Or(m.Temperature, 1) * m.Config.described.logitDivisor}
}

func (n finalNorm) apply(states, gain *graph.Node) *graph.Node {
	return kernels.RMSNorm(states, graph.DivScalar(n.norm.Gain(gain), n.temperature), n.norm.Epsilon)
}

func (h *head) score(parents, targets []int32) chunk {
	size := bucket(h.device, (len(parents)+63)&^63) // a multiple of 64: fewer sizes than trees have, since these programs compile slower
	norm := h.finalNorm()
	c := chunk{
		parents: h.scope.Keep(h.device.Ints(pad(parents, size), size)),
		targets: h.scope.Keep(h.device.Ints(pad(targets, size), size)),
	}
	c.states = h.scope.Keep(h.gather(h.hiddenState, c.parents))
	inputs := []*device.Buffer{c.states, h.norm.Value, h.output.Value, c.targets}
	name := device.Name{Program: "log_probs", Settings: norm}
	if h.training {
		name.Program = "log_probs_saving"
	}
	results := h.scope.KeepAll(h.device.Run(name, inputs, func(in []*graph.Node) []*graph.Node {
		scored := kernels.LogProbs(norm.apply(in[0], in[1]), in[2], in[3], h.training)
		return []*graph.Node{scored.LogProbs, scored.LogSum, scored.Slopes}
	}))
	fill(results, &c.logProbs, &c.logSum, &c.hiddenGradients)
	return c
}

// backward turns the outputs' gradients into the hidden states'.
func (h *head) backward(gradients []Output) *device.Buffer {
	dHidden := h.scope.Keep(h.device.Zeros(h.device.Float(), h.hiddenState.Shape().Dimensions...))
	dEdges := make([]float64, h.edgeCount)
	for r, gradient := range gradients {
		for t, d := range gradient.LogProbs {
			dEdges[h.edges[r][t]] += d
		}
	}
	if h.scalar != nil {
		h.readScalarsBackward(gradients, dHidden, dEdges)
	}
	for i, dChunk := range slices.Collect(slices.Chunk(dEdges, chunkSize(h.device))) {
		h.scatterAdd(dHidden, h.chunks[i].parents, h.logProbsBackward(h.chunks[i], dChunk), 1)
	}
	return dHidden
}

func (h *head) logProbsBackward(c chunk, dLogProbs []float64) (dStates *device.Buffer) {
	size := c.targets.Shape().Size()
	norm := h.finalNorm()
	inputs := []*device.Buffer{c.states, h.norm.Value, h.output.Value, c.targets, c.logSum, c.hiddenGradients,
		h.scope.Keep(h.device.Floats(pad(dLogProbs, size), size))}
	name := device.Name{Program: "log_probs_backward", Settings: norm}
	return h.scope.Keep(h.device.Update(name, []*device.Buffer{h.norm.Gradient, h.output.Gradient}, inputs, func(sums, in []*graph.Node) []*graph.Node {
		states, gain, embedding, targets := in[0], in[1], in[2], in[3]
		logSum, hiddenGradients, dLogProbs := in[4], in[5], in[6]
		if sums[1] != nil {
			sums[1] = kernels.AddEmbeddingGradient(sums[1], norm.apply(states, gain), embedding, targets, logSum, dLogProbs)
		}
		dNormed := graph.Mul(hiddenGradients, graph.InsertAxes(graph.DivScalar(dLogProbs, norm.temperature), -1))
		return []*graph.Node{normBackward(norm.norm, nil, states, gain, dNormed, &sums[0])}
	})[0])
}
