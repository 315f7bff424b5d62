package kernels

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"fullstep/device"
)

// Trial is how a kernel did against the graph that defines it.
type Trial struct {
	Operation      string        `json:"operation"`
	Implementation string        `json:"implementation"`
	Failure        string        `json:"failure,omitempty"` // it did not run, or gave another result
	Kernel         time.Duration `json:"kernel_ns"`
	Graph          time.Duration `json:"graph_ns"`
}

// Won reports whether the kernel was right, and the faster of the two.
func (t Trial) Won() bool { return t.Failure == "" && t.Kernel < t.Graph }

// Verdict says how the trial went, in a few words.
func (t Trial) Verdict() string {
	if t.Failure != "" {
		return "failed: " + t.Failure
	}
	return fmt.Sprintf("right, %.2f ms against XLA's %.2f ms", 1e3*t.Kernel.Seconds(), 1e3*t.Graph.Seconds())
}

// trialSizes are like those of small models. Each head dimension is a build of its own on a GPU.
func trialSizes(d *device.Device) []sizes {
	if !d.IsGPU() {
		return []sizes{{tokens: 640, keyHeads: 3, group: 3, headDim: 64, width: 576, vocabulary: 16384, prompts: 4, lanes: 8, columns: 128}}
	}
	return []sizes{
		{tokens: 4096, keyHeads: 2, group: 7, headDim: 64, width: 256, vocabulary: 151936, prompts: 8, lanes: 8, columns: 512},
		{tokens: 2000, keyHeads: 4, group: 4, headDim: 128, window: 300, width: 256, vocabulary: 32000, prompts: 8, lanes: 8, columns: 500},
		{tokens: 1024, keyHeads: 1, group: 4, headDim: 256, width: 256, vocabulary: 32000, prompts: 8, lanes: 8, columns: 256},
	}
}

// Try checks and times each of a set's kernels on random inputs.
func Try(ctx context.Context, d *device.Device, kernels device.Kernels) (trials []Trial, err error) {
	for _, operation := range slices.Sorted(maps.Keys(kernels)) {
		trial := Trial{Operation: operation, Implementation: kernels[operation]}
		for _, s := range trialSizes(d) {
			if err := context.Cause(ctx); err != nil {
				return nil, err
			}
			err := trial.run(d, s)
			if err != nil && strings.Contains(strings.ToLower(err.Error()), "out of memory") {
				return nil, fmt.Errorf("trying the %s kernel: %w; free some of the device's memory, or use --kernels off", operation, err)
			}
			if err != nil {
				trial.Failure = fmt.Sprintf("%.200s", err)
				break
			}
		}
		trials = append(trials, trial)
	}
	return trials, nil
}

func (t *Trial) run(d *device.Device, s sizes) (err error) {
	defer device.Recover(&err)
	defer d.UseKernels(d.Kernels())
	e := exercises[t.Operation](newMaker(d, s))
	defer device.Free(e.inputs...)
	name := device.Name{Program: "trial", Settings: fmt.Sprint(t.Operation, s)}
	measure := func(kernels device.Kernels, total *time.Duration) [][]float64 {
		d.UseKernels(kernels)
		results := fetch(d.Run(name, e.inputs, e.build)) // compiles it, and so is not timed
		best := time.Hour
		runs := 1
		if d.IsGPU() {
			runs = 10 // in one queue, since waiting takes longer than some kernels do
		}
		for range 5 {
			started := time.Now()
			for range runs {
				device.Free(d.Run(name, e.inputs, e.build)...)
			}
			d.Wait()
			best = min(best, time.Since(started)/time.Duration(runs))
		}
		*total += best
		return results
	}
	wanted := measure(nil, &t.Graph)
	found := measure(device.Kernels{t.Operation: t.Implementation}, &t.Kernel)
	return compare(d, wanted, found)
}

func fetch(buffers []*device.Buffer) (values [][]float64) {
	defer device.Free(buffers...)
	for _, buffer := range buffers {
		values = append(values, buffer.Floats())
	}
	return values
}

// compare allows each value an error in proportion to its own size plus the RMS of its neighbours and of its array.
// Rounding errors follow the size of a whole row, and rows differ: a root's gradient is the largest.
func compare(d *device.Device, wanted, found [][]float64) error {
	const neighbours = 64
	share := 1e-4
	switch d.ChosenPrecision() {
	case device.BF16:
		share = 0.025
	case device.Int16:
		share = 0.008 // a softmax multiplies the error of its logits by their size
	}
	for result, values := range wanted {
		typical := rootMeanSquare(values)
		local := 0.0
		for i, value := range values {
			if i%neighbours == 0 {
				local = rootMeanSquare(values[i:min(len(values), i+neighbours)])
			}
			near := math.Abs(found[result][i]-value) <= share*(math.Abs(value)+local+typical)+1e-5 // false for a NaN
			if !near {
				return fmt.Errorf("value %d of result %d is %.5g where the graph gives %.5g", i, result, found[result][i], value)
			}
		}
	}
	return nil
}

func rootMeanSquare(values []float64) float64 {
	var squares float64
	for _, value := range values {
		squares += value * value
	}
	return math.Sqrt(squares / float64(len(values)))
}
