package loop

import (
	"math/bits"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/loss"
	"fullstep/model"
)

// Example is one term of a loss.
type Example struct {
	Rows    data.Example
	Targets []Targets // one for each row
	Place   string    // the file and line it came from
}

// Targets is the constants that a loss needs beside a row. Those it does not need stay nil.
type Targets struct {
	Reference []float64 // for each trained token; see FillReference
	Weights   []float64 // for each trained token
	Labels    []float64 // for each step
}

// Row is the same row of every example in a micro-batch, as a loss's graph sees it.
type Row struct {
	loss.Response
	StepLogits, Labels, StepMask *graph.Node // [examples, steps]
}

// Objective is a loss, and how to average it.
type Objective struct {
	Name device.Name

	// Size is an example's share of the denominator: its tokens, its steps, or one. Sums are divided
	// by the whole batch's size, so the division into micro-batches never changes the result.
	Size func(data.Example) int

	// Graph gives the value to minimise and one value for each of Metrics, all of shape [examples].
	Graph   func(rows []Row) (minimised *graph.Node, metrics []*graph.Node)
	Metrics []string // the first is "loss"
}

// differentiate gives the sum of each metric over the examples, and the gradient of scale times the
// sum of their losses. Outputs and gradients list the examples' rows one after another.
func (o Objective) differentiate(d *device.Device, examples []Example, outputs []model.Output, scale float64) (sums []float64, gradients []model.Output) {
	var scope device.Scope
	defer scope.Free()
	tokens, steps := 0, 0
	for _, output := range outputs {
		tokens, steps = max(tokens, len(output.LogProbs)), max(steps, len(output.StepLogits))
	}
	height, sides := padded(len(examples), 8), len(examples[0].Rows)
	tokens, steps = padded(tokens, 256), padded(steps, 16)

	const inputsPerRow = 7
	var inputs []*device.Buffer
	for side := range sides {
		table := func(width int, values func(model.Output, Targets) []float64) {
			cells := make([]float64, height*width)
			for i, example := range examples {
				copy(cells[i*width:], values(outputs[i*sides+side], example.Targets[side]))
			}
			inputs = append(inputs, scope.Keep(d.Floats(cells, height, width)))
		}
		table(tokens, func(o model.Output, _ Targets) []float64 { return o.LogProbs })
		table(tokens, func(_ model.Output, t Targets) []float64 { return t.Reference })
		table(tokens, func(o model.Output, _ Targets) []float64 { return ones(len(o.LogProbs)) })
		table(tokens, func(_ model.Output, t Targets) []float64 { return t.Weights })
		table(steps, func(o model.Output, _ Targets) []float64 { return o.StepLogits })
		table(steps, func(_ model.Output, t Targets) []float64 { return t.Labels })
		table(steps, func(o model.Output, _ Targets) []float64 { return ones(len(o.StepLogits)) })
	}
	results := scope.KeepAll(d.Run(o.Name, inputs, func(in []*graph.Node) []*graph.Node {
		var rows []Row
		var variables []*graph.Node
		for ; len(in) > 0; in = in[inputsPerRow:] {
			row := Row{loss.Response{LogProbs: in[0], Reference: in[1], Mask: in[2], Weights: in[3]}, in[4], in[5], in[6]}
			rows, variables = append(rows, row), append(variables, row.LogProbs, row.StepLogits)
		}
		minimised, metrics := o.Graph(rows)
		return append(graph.Gradient(graph.ReduceAllSum(minimised), variables...), graph.Stack(metrics, 0))
	}))

	gradients = make([]model.Output, len(outputs))
	for side := range sides {
		dLogProbs, dStepLogits := results[2*side].Floats(), results[2*side+1].Floats()
		for i := range examples {
			output := outputs[i*sides+side]
			gradients[i*sides+side] = model.Output{
				LogProbs:   scaled(dLogProbs[i*tokens:][:len(output.LogProbs)], scale),
				StepLogits: scaled(dStepLogits[i*steps:][:len(output.StepLogits)], scale),
			}
		}
	}
	sums = make([]float64, len(o.Metrics))
	for cell, value := range results[2*sides].Floats() {
		if cell%height < len(examples) {
			sums[cell/height] += value
		}
	}
	return sums, gradients
}

// padded rounds n up to least times a power of four. Losses are cheap to run and dear to compile.
func padded(n, least int) int {
	return least << ((bits.Len(uint((max(n, 1)-1)/least)) + 1) &^ 1)
}

func ones(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = 1
	}
	return values
}

func scaled(values []float64, scale float64) []float64 {
	for i := range values {
		values[i] *= scale
	}
	return values
}
