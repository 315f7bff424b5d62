package kernels

import (
	"math"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// The paper spaces 8 probabilities evenly above one half and 7 below, out to this one.
func TestNF4sLevelsAreQuantilesOfTheNormalDistribution(t *testing.T) {
	const outermost = 0.9677083
	quantile := func(p float64) float64 { return math.Erfinv(2*p - 1) }
	for i, level := range nf4Levels {
		p := 0.5 + (outermost-0.5)*max(float64(i-7)/8, 0) + (outermost-0.5)*min(float64(i-7)/7, 0)
		assert.InDelta(t, quantile(p)/quantile(outermost), level, 1e-6, i)
	}
}

func TestAQuantizedWeightIsTheNearestLevelOfItsBlock(t *testing.T) {
	d := open(t, device.F32)
	weights := newMaker(d, sizes{}).normal(0.02, 3, 2*Block).Floats()
	clear(weights[Block : 2*Block])
	matrix := d.Upload(checkpoints.FromFloats(checkpoints.F32, weights, 3, 2*Block), d.Float())
	var int8Levels []float64
	for code := -127.0; code <= 127; code++ {
		int8Levels = append(int8Levels, code/127)
	}
	for q, levels := range map[Quantizer][]float64{Int8: int8Levels, NF4: nf4Levels} {
		var wanted []float64
		for block := range slices.Chunk(weights, Block) {
			scale := max(slices.Max(block), -slices.Min(block))
			for _, weight := range block {
				wanted = append(wanted, scale*slices.MinFunc(levels, func(a, b float64) int {
					return int(math.Copysign(1, math.Abs(a*scale-weight)-math.Abs(b*scale-weight)))
				}))
			}
		}
		results := d.Run(device.Name{Program: string(q)}, []*device.Buffer{matrix}, func(in []*graph.Node) []*graph.Node {
			return []*graph.Node{q.Quantize(in[0]), dequantize(q.Quantize(in[0]), in[0])}
		})
		assert.InDeltaSlice(t, wanted, results[1].Floats(), 1e-7, q)
		assert.Equal(t, q.BytesPerWeight()*float64(len(weights)), float64(results[0].Shape().Memory()))
	}
}

// Values in bf16 often fall halfway between two levels.
func TestTheCPUKernelRoundsToInt8ExactlyAsTheGraphDoes(t *testing.T) {
	for _, precision := range []device.Precision{device.F32, device.BF16} {
		d := open(t, precision)
		values := newMaker(d, sizes{}).normal(1, 300, 5*Block).Floats()
		clear(values[Block : 2*Block])
		matrix := d.Upload(checkpoints.FromFloats(checkpoints.F32, values, 300, 5*Block), d.Operand())
		quantized := func(set device.Kernels) []int32 {
			d.UseKernels(set)
			return d.Run(device.Name{Program: "quantize"}, []*device.Buffer{matrix}, func(in []*graph.Node) []*graph.Node {
				return []*graph.Node{Int8.Quantize(in[0])}
			})[0].Ints()
		}
		sets, err := Available(d)
		require.NoError(t, err)
		for _, set := range sets {
			assert.True(t, slices.Equal(quantized(nil), quantized(set)), "%s in %s", set[rowwiseName], precision)
		}
	}
}

func TestInt8MatmulsGiveTheSameBitsWithoutVNNI(t *testing.T) {
	d := open(t, device.F32)
	sets, err := Available(d)
	require.NoError(t, err)
	if len(sets) == 0 || !cpu.UsesVNNI {
		t.Skip("this processor has no VNNI")
	}
	m := newMaker(d, sizes{})
	const longerThanAPanel = 70 * Block
	e := exercise{[]*device.Buffer{m.operands(83, longerThanAPanel), m.operands(23, longerThanAPanel)}, func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{Sum(nil, Product("ti,oi->to", Int8.Quantize(in[0]), Int8.Quantize(in[1])))}
	}}
	with := e.results(d, "with", sets[0])
	require.NoError(t, compare(d, e.results(d, "graph", nil), with))
	cpu.UsesVNNI = false
	defer func() { cpu.UsesVNNI = true }()
	assert.Equal(t, with, e.results(d, "without", sets[0]))
}
