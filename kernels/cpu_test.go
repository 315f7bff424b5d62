package kernels

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
)

func open(t *testing.T, precision device.Precision) *device.Device {
	d, err := device.Open(t.Context(), "cpu", precision)
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

// results runs an exercise with some kernels.
func (e exercise) results(d *device.Device, name string, kernels device.Kernels) [][]float64 {
	d.UseKernels(kernels)
	return fetch(d.Run(device.Name{Program: "exercise", Settings: name}, e.inputs, e.build))
}

// These cross every edge: of vectors, panels, blocks of rows, runs of keys, depths and vocabulary parts.
var raggedSizes = []sizes{
	{tokens: 3, keyHeads: 1, group: 1, headDim: 6, width: 10, vocabulary: 23, prompts: 1, lanes: 1, columns: 5},
	{tokens: 2, keyHeads: 1, group: 3, headDim: 14, width: 200, vocabulary: 23, prompts: 1, lanes: 1, columns: 5},
	{tokens: 467, keyHeads: 2, group: 3, headDim: 146, width: 2090, vocabulary: 301, prompts: 3, lanes: 4, columns: 70},
	{tokens: 83, keyHeads: 2, group: 1, headDim: 64, window: 9, width: 34, vocabulary: 8501, prompts: 2, lanes: 2, columns: 33},
	{tokens: 250, keyHeads: 1, group: 7, headDim: 8, window: 30, width: 8, vocabulary: 23, prompts: 2, lanes: 2, columns: 210},
}

// assertLikeGraph runs an operation's exercise with each instruction set.
func assertLikeGraph(t *testing.T, d *device.Device, sets []device.Kernels, operation string, s sizes) {
	name := t.Name()
	e := exercises[operation](newMaker(d, s))
	defer device.Free(e.inputs...)
	wanted := e.results(d, name, nil)
	for _, set := range sets {
		found := e.results(d, name, device.Kernels{operation: set[operation]})
		assert.NoError(t, compare(d, wanted, found), set[operation])
		assert.Equal(t, found, e.results(d, name, device.Kernels{operation: set[operation]}), "a second run must give the same bits")
	}
}

// A kernelTest gets a device, and the sets of kernels that it can run.
type kernelTest func(t *testing.T, d *device.Device, sets []device.Kernels)

func inBothPrecisions(t *testing.T, test kernelTest) { inPrecisions(t, test, device.F32, device.BF16) }

func inPrecisions(t *testing.T, test kernelTest, precisions ...device.Precision) {
	for _, precision := range precisions {
		t.Run(string(precision), func(t *testing.T) {
			d := open(t, precision)
			sets, err := Available(d)
			require.NoError(t, err)
			if len(sets) == 0 {
				t.Skip("there are no kernels for this processor")
			}
			test(t, d, sets)
		})
	}
}

func TestEveryCPUKernelGivesWhatItsGraphGives(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		for operation := range exercises {
			for i, s := range raggedSizes {
				t.Run(fmt.Sprint(operation, "/", i), func(t *testing.T) { assertLikeGraph(t, d, sets, operation, s) })
			}
		}
	})
}

func TestTreeAttentionSkipsOnlyTheKeysThatAreOutOfItsWindow(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		deep := sizes{tokens: 1000, keyHeads: 1, group: 2, headDim: 8, window: 40}
		require.Greater(t, int(slices.Max(newMaker(d, deep).tree().Depths)), 192+deep.window+64, "a whole run of keys must be too old for a whole panel")
		assertLikeGraph(t, d, sets, treeAttentionName, deep)
	})
}

// The matmul of 16 or 32 rows has a loop of its own, and a thread keeps a panel of many rows from task to task.
func TestProjectGivesTheBitsOfSeparateKernels(t *testing.T) {
	const in, out, rank = 136, 420, 4
	inPrecisions(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		for _, tokens := range []int{16, 32, 300} {
			m := newMaker(d, sizes{})
			e := exercise{inputs: []*device.Buffer{m.floats(1, tokens, in), m.floats(1, in), m.operands(out, in), m.floats(1, rank, in), m.floats(1, out, rank)}}
			e.build = func(in []*Node) []*Node {
				norm := Norm{Epsilon: 1e-6}
				layer := Linear{Weight: in[2], LoRAA: in[3], LoRAB: in[4], LoRAScale: 2}
				fused := Project(norm.Input(in[0], in[1]), layer, layer)[1]
				terms, low := layer.terms(norm.Apply(in[0], in[1]))
				return []*Node{fused.Output, fused.Low, NarrowSum(nil, terms...), low}
			}
			ofGraphs := e.results(d, "project", nil)
			for _, set := range sets {
				found := e.results(d, "project", set)
				assert.Equal(t, found[2:], found[:2], tokens)
				assert.NoError(t, compare(d, ofGraphs, found), tokens)
			}
		}
	}, device.F32, device.BF16, device.Int16)
}

// XLA cannot read rounded weights, so in int16 this also shows that the kernels did the work.
func TestAnAdapterOfOddRankIsPadded(t *testing.T) {
	const in, out = 72, 35
	inPrecisions(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		for _, size := range []struct{ tokens, rank int }{{2, 1}, {40, 1}, {9, 3}, {9, 65}} {
			m := newMaker(d, sizes{})
			weight := m.operands(out, in)
			e := exercise{inputs: []*device.Buffer{weight, m.floats(1, size.tokens, in), m.floats(0.1, size.rank, in), m.floats(1, out, size.rank)}}
			e.build = func(in []*Node) []*Node {
				projected := Project(AsInput(in[1]), Linear{Weight: in[0], LoRAA: in[2], LoRAB: in[3], LoRAScale: 2})[0]
				return []*Node{projected.Output, projected.Low, Sum(nil, Product("tr,ri->ti", projected.Low, in[2]))}
			}
			ofGraphs := e.results(d, "odd rank", nil)
			for _, set := range sets {
				d.UseKernels(set)
				e.inputs[0] = cmp.Or(RoundToInt16(d, weight), weight)
				assert.NoError(t, compare(d, ofGraphs, e.results(d, "odd rank", set)), "%s: %+v", set[matmulName], size)
			}
		}
	}, device.F32, device.BF16, device.Int16)
}

// The counts of tokens reach each of the matmul's loops, and the sizes leave rows and columns over.
func TestWeightsInBF16GiveTheBitsOfTheirWidenedCopies(t *testing.T) {
	const in, out = 1062, 215
	d := open(t, device.F32)
	sets, err := Available(d)
	require.NoError(t, err)
	for _, tokens := range []int{1, 4, 7, 16, 32, 45, 70} {
		m := newMaker(d, sizes{})
		narrow := m.normal(0.1, out, in).To(checkpoints.BF16)
		e := exercise{inputs: []*device.Buffer{d.Upload(narrow, dtypes.BFloat16), d.Upload(narrow, dtypes.Float32), m.floats(1, tokens, in), m.floats(1, tokens, out), m.ids(tokens, out)}}
		e.build = func(in []*Node) (results []*Node) {
			x, dy, ids := in[2], in[3], in[4]
			for _, weight := range in[:2] {
				scored := LogProbs(x, weight, ids, true)
				results = append(results, Project(AsInput(x), Linear{Weight: weight})[0].Output, Logits(x, weight), Sum(nil, Product("to,oi->ti", dy, weight)),
					scored.LogProbs, scored.Slopes, TakeRows(weight, ids), Narrow(weight),
					Sum(nil, Product("oa,ob->ab", in[1], SliceAxis(weight, 1, AxisRange(0, 6)))))
			}
			return results
		}
		ofGraphs := e.results(d, "widening", nil)
		for _, set := range sets {
			found := e.results(d, "widening", set)
			for i, widened := range found[len(found)/2:] {
				assert.True(t, slices.Equal(widened, found[i]), "%s, %d tokens, result %d", set[matmulName], tokens, i)
			}
			assert.NoError(t, compare(d, ofGraphs, found), tokens)
		}
	}
}
