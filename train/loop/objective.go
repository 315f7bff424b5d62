package loop

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/loss"
	"fullstep/model"
)

// Example is one term of a loss.
type Example struct {
	Rows    data.Example
	Targets []Targets // one for each row
	Place   string    // the file and line it came from
	Index   int       // the caller's own, by which a Collector finds a problem again

	// LossSize, if not 0, replaces Objective.Size in the denominator of the loss, but not of the other metrics.
	LossSize int
	// NoGradient says that the example's loss and metrics are all 0. It is not run, and counts only in the denominators.
	NoGradient bool
}

// NewExample gives each of the rows empty targets.
func NewExample(rows data.Example, place string) Example {
	return Example{Rows: rows, Targets: make([]Targets, len(rows)), Place: place}
}

// Targets is the constants that a loss needs beside a row. Those it does not need stay nil.
type Targets struct {
	Reference []float64 // for each trained token; see FillReference
	Weights   []float64 // for each trained token
	Labels    []float64 // for each step; or for ImplicitReward, the one outcome

	Old, OldValues, Advantages, Returns []float64 // for each trained token; see loss.Experience
}

// Row is the same row of every example in a micro-batch, as a loss's graph sees it.
type Row struct {
	loss.Response
	loss.Experience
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

	Collector Collector  // nil unless training is on-policy
	Auxiliary *Auxiliary // may be nil
}

func (o Objective) check(examples []Example) error {
	if o.Size == nil || o.Graph == nil || len(o.Metrics) == 0 {
		return input.Errorf("the objective %q lacks Size, Graph or Metrics; set all three", o.Name.Program)
	}
	for i, example := range examples {
		if len(example.Rows) == 0 || o.Collector == nil && len(example.Targets) < len(example.Rows) {
			return input.Errorf("example %d has %d rows and %d targets; it needs a row, and a target for each", i, len(example.Rows), len(example.Targets))
		}
	}
	return nil
}

func (o Objective) sizeOf(examples []Example) (size int) {
	for _, example := range examples {
		size += o.Size(example.Rows)
	}
	return size
}

func (o Objective) lossSizeOf(examples []Example) (size int) {
	for _, example := range examples {
		size += cmp.Or(example.LossSize, o.Size(example.Rows))
	}
	return size
}

// withGradient lists the indexes of the examples that have to be run.
func withGradient(examples []Example) (indexes []int) {
	for i, example := range examples {
		if !example.NoGradient {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// column is one of a Row's tables, and where its numbers come from.
type column struct {
	node   **graph.Node
	byStep bool
	values []float64
}

// columns pairs a Row's tables with one example's numbers. The model's outputs come first.
func (r *Row) columns(o model.Output, t Targets) []column {
	return []column{
		{&r.LogProbs, false, o.LogProbs}, {&r.StepLogits, true, o.StepLogits}, {&r.Values, false, o.Values},
		{&r.Mask, false, ones(len(o.LogProbs))}, {&r.StepMask, true, ones(len(o.StepLogits))},
		{&r.Reference, false, t.Reference}, {&r.Weights, false, t.Weights}, {&r.Labels, true, t.Labels},
		{&r.Old, false, t.Old}, {&r.OldValues, false, t.OldValues}, {&r.Advantages, false, t.Advantages}, {&r.Returns, false, t.Returns},
	}
}

const outputColumns = 3

// differentiate gives the sum of each metric over the examples, and the gradient of scale times the
// sum of their losses. Outputs and gradients list the examples' rows one after another.
func (o Objective) differentiate(d *device.Device, examples []Example, outputs []model.Output, scale float64) (sums []float64, gradients []model.Output) {
	var scope device.Scope
	defer scope.Free()
	tokens, steps := 0, 0
	for _, output := range outputs {
		tokens = max(tokens, len(output.LogProbs))
		steps = max(steps, len(output.StepLogits))
	}
	sides := len(examples[0].Rows)
	height := padded(len(examples), 8)
	tokens = padded(tokens, 256)
	steps = padded(steps, 16)

	var inputs []*device.Buffer
	layout := new(Row).columns(model.Output{}, Targets{})
	tables := tables{device: d, scope: &scope, height: height, empty: map[int]*device.Buffer{}}
	for side := range sides {
		cells := make([][][]float64, len(layout)) // by column, and then by example
		for i, example := range examples {
			for c, column := range new(Row).columns(outputs[i*sides+side], example.Targets[side]) {
				cells[c] = append(cells[c], column.values)
			}
		}
		for c, column := range layout {
			width := tokens
			if column.byStep {
				width = steps
			}
			inputs = append(inputs, tables.upload(cells[c], width))
		}
	}
	results := scope.KeepAll(d.Run(o.Name, inputs, func(in []*graph.Node) []*graph.Node {
		var rows []Row
		var variables []*graph.Node
		for nodes := range slices.Chunk(in, len(layout)) {
			var row Row
			for c, column := range row.columns(model.Output{}, Targets{}) {
				*column.node = nodes[c]
			}
			rows = append(rows, row)
			variables = append(variables, nodes[:outputColumns]...)
		}
		minimised, metrics := o.Graph(rows)
		return append(graph.Gradient(graph.ReduceAllSum(minimised), variables...), graph.Stack(metrics, 0))
	}))

	gradients = make([]model.Output, len(outputs))
	for side := range sides {
		own := results[outputColumns*side:]
		dLogProbs, dStepLogits, dValues := tableReader(own[0]), tableReader(own[1]), tableReader(own[2])
		for i := range examples {
			output := outputs[i*sides+side]
			gradients[i*sides+side] = model.Output{
				LogProbs:   scaled(dLogProbs(i, len(output.LogProbs)), scale),
				StepLogits: scaled(dStepLogits(i, len(output.StepLogits)), scale),
				Values:     scaled(dValues(i, len(output.Values)), scale),
			}
		}
	}
	sums = make([]float64, len(o.Metrics))
	for cell, value := range results[outputColumns*sides].Floats() {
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

func ones(n int) []float64 { return slices.Repeat([]float64{1}, n) }

func scaled(values []float64, scale float64) []float64 {
	for i := range values {
		values[i] *= scale
	}
	return values
}
