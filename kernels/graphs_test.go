package kernels

import (
	"math"
	"slices"
	"testing"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
)

// withAndWithoutKernels runs a test on the graphs, and again on this processor's kernels.
func withAndWithoutKernels(t *testing.T, precision device.Precision, test func(*testing.T, *device.Device)) {
	d := open(t, precision)
	t.Run("graph", func(t *testing.T) { test(t, d) })
	require.NoError(t, Choose(t.Context(), d))
	t.Run("kernel", func(t *testing.T) { test(t, d) })
}

func TestATokenAttendsToItsAncestorsWithinTheWindow(t *testing.T) {
	// 0 ─ 1 ─ 2 ─ 3, with 4 ─ 5 forking at 1, and 6 a tree of its own.
	depths, ends := []int32{0, 1, 2, 3, 2, 3, 0}, []int32{6, 6, 4, 4, 6, 6, 7}
	masks := map[int][]string{
		0: {"x......", "xx.....", "xxx....", "xxxx...", "xx..x..", "xx..xx.", "......x"},
		2: {"x......", "xx.....", ".xx....", "..xx...", ".x..x..", "....xx.", "......x"},
	}
	withAndWithoutKernels(t, device.F32, func(t *testing.T, d *device.Device) {
		for window, mask := range masks {
			// With equal scores and one-hot values, the result is the mask, normalised.
			attended := fetch(d.Run(device.Name{Program: "mask", Settings: window}, []*device.Buffer{d.Ints(depths, 7), d.Ints(ends, 7)}, func(in []*Node) []*Node {
				values := InsertAxes(OneHot(Iota(in[0].Graph(), in[0].Shape(), 0), 8, d.Float()), 1)
				attended, _ := TreeAttention(Tree{in[0], in[1], window}, ZerosLike(InsertAxes(values, 1)), values, values)
				return []*Node{attended}
			}))[0]
			var drawn []string
			for row := range slices.Chunk(attended, 8) {
				line := ""
				for _, weight := range row[:7] {
					if weight > 0 {
						line += "x"
					} else {
						line += "."
					}
				}
				drawn = append(drawn, line)
			}
			assert.Equal(t, mask, drawn)
		}
	})
}

func TestWrittenBackwardPassesMatchAutodiff(t *testing.T) {
	d := open(t, device.F64)
	m := newMaker(d, sizes{tokens: 140, keyHeads: 2, group: 2, headDim: 4, window: 20, width: 6, vocabulary: 11})
	push := func(result, gradient *Node, by ...*Node) []*Node {
		return Gradient(ReduceAllSum(Mul(result, gradient)), by...)
	}
	for name, e := range map[string]exercise{
		"attention": {m.treeAttention().inputs, func(in []*Node) []*Node {
			tree := Tree{in[0], in[1], m.window}
			attended, logSum := TreeAttention(tree, in[2], in[3], in[4])
			dQuery, dKey, dValue := TreeAttentionBackward(tree, in[2], in[3], in[4], attended, logSum, in[5])
			return append(push(attended, in[5], in[2], in[3], in[4]), dQuery, dKey, dValue)
		}},
		"log-probabilities": {m.logProbs().inputs, func(in []*Node) []*Node {
			s := LogProbs(in[0], in[1], in[2], true)
			return append(push(s.LogProbs, in[3], in[0], in[1]), Mul(s.Slopes, InsertAxes(in[3], -1)), AddEmbeddingGradient(nil, in[0], in[1], in[2], s.LogSum, in[3]))
		}},
		"norm and gate": {m.rowwise().inputs, func(in []*Node) []*Node {
			x, gain, up, dy := in[0], in[1], in[2], in[3]
			dGate, dUp, y := SwiGLUBackward(x, up, dy)
			return slices.Concat(push(y, dy, x, up), push(RMSNorm(x, gain, 0.1), dy, x), []*Node{dGate, dUp, RMSNormBackward(nil, x, gain, 0.1, dy)})
		}},
	} {
		results := e.results(d, name, nil)
		for i, automatic := range results[:len(results)/2] {
			assert.InDeltaSlice(t, automatic, results[len(results)/2+i], 1e-10, name)
		}
	}
}

func logProbsOf(d *device.Device, hidden []float64, embedding *device.Buffer, targets ...int32) []float64 {
	inputs := []*device.Buffer{d.Floats(hidden, len(targets), 2), embedding, d.Ints(targets, len(targets))}
	return fetch(d.Run(device.Name{Program: "log_probs"}, inputs, func(in []*Node) []*Node {
		return []*Node{LogProbs(in[0], in[1], in[2], false).LogProbs}
	}))[0]
}

func TestLogProbabilitiesKeepFloat32PrecisionUnderBF16(t *testing.T) {
	withAndWithoutKernels(t, device.BF16, func(t *testing.T, d *device.Device) {
		assert.InDelta(t, -11.93121, logProbsOf(d, []float64{1, 1}, d.Zeros(d.Operand(), 151936, 2), 7)[0], 2e-5)
		// Logits of 0, −300.25 and −300.875: the last two are one number in bf16.
		far := logProbsOf(d, []float64{1, 1, 1, 1}, d.Floats([]float64{0, 0, -300, -0.25, -300, -0.875}, 3, 2), 1, 2)
		assert.InDeltaSlice(t, []float64{-300.25, -300.875}, far, 1e-4)
	})
}

func TestNaNInAKernelsInputReachesItsResult(t *testing.T) {
	withAndWithoutKernels(t, device.BF16, func(t *testing.T, d *device.Device) {
		assert.True(t, math.IsNaN(logProbsOf(d, []float64{1, 1}, d.Floats([]float64{0, 0, math.NaN(), 0, 1, 1}, 3, 2), 2)[0]))
	})
}

func TestSamplingFollowsTemperatureTopKAndTopP(t *testing.T) {
	const draws = 1000
	probabilities := []float64{0.1, 0.4, 0, 0.3, 0.2}
	var logits, uniform []float64
	for i := range draws {
		uniform = append(uniform, (float64(i)+0.5)/draws)
		for _, p := range probabilities {
			logits = append(logits, max(math.Log(p), -1e4))
		}
	}
	withAndWithoutKernels(t, device.F32, func(t *testing.T, d *device.Device) {
		for sampling, shares := range map[Sampling][]float64{
			{}:                                    {0, 1, 0, 0, 0},
			{Temperature: 1}:                      probabilities,
			{Temperature: 0.5}:                    {1. / 30, 16. / 30, 0, 9. / 30, 4. / 30},
			{Temperature: 1, TopK: 2}:             {0, 4. / 7, 0, 3. / 7, 0},
			{Temperature: 1, TopP: 0.75}:          {0, 4. / 9, 0, 3. / 9, 2. / 9},
			{Temperature: 1, TopK: 3, TopP: 0.75}: {0, 4. / 7, 0, 3. / 7, 0}, // of the three that top-k leaves
		} {
			counts := make([]float64, len(shares))
			inputs := []*device.Buffer{d.Floats(logits, draws, len(shares)), d.Floats(uniform, draws)}
			ids := d.Run(device.Name{Program: "sample", Settings: sampling}, inputs, func(in []*Node) []*Node {
				twoRows := SliceAxis(in[0], 0, AxisRange(0, 2))
				return []*Node{Sample(sampling, in[0], in[1]), Sample(sampling, twoRows, Reshape(in[1], 2, -1))}
			})
			assert.Equal(t, ids[0].Ints(), ids[1].Ints(), "many draws from a row are those of as many rows")
			for _, id := range ids[0].Ints() {
				counts[id] += 1.0 / draws
			}
			assert.InDeltaSlice(t, shares, counts, 1.01/draws, "%+v", sampling)
		}
	})
}

func TestEntropyIsAtTheTemperatureAndBeforeTruncation(t *testing.T) {
	never := math.Inf(-1)
	logits := []float64{math.Log(2), 0, never, 0, 7, 7, 7, 7}
	withAndWithoutKernels(t, device.F32, func(t *testing.T, d *device.Device) {
		for sampling, bits := range map[Sampling][]float64{
			{}:                                   {0, 0},
			{Temperature: 1}:                     {1.5, 2},                 // of ½, ¼ and ¼, and of four quarters
			{Temperature: 0.5}:                   {math.Log2(6) - 4./3, 2}, // of ⅔, ⅙ and ⅙
			{Temperature: 1, TopK: 1, TopP: 0.1}: {1.5, 2},
		} {
			inputs := []*device.Buffer{d.Floats(logits, 2, 4), d.Floats([]float64{0.2, 0.7}, 2)}
			entropy := d.Run(device.Name{Program: "entropy", Settings: sampling}, inputs, func(in []*Node) []*Node {
				_, nats := SampleWithEntropy(sampling, in[0], in[1])
				return []*Node{DivScalar(nats, math.Ln2)}
			})[0]
			assert.InDeltaSlice(t, bits, entropy.Floats(), 1e-5, "%+v", sampling)
		}
	})
}
