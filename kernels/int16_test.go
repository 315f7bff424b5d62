package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
)

func inInt16(t *testing.T, test kernelTest) { inPrecisions(t, test, device.Int16) }

// bothMatmuls multiplies x by weights [out, in] in each of the two kernels that can.
func bothMatmuls(x, weights *Node) []*Node {
	return []*Node{Project(AsInput(x), Linear{Weight: weights})[0].Output, Logits(x, weights)}
}

func TestInt16KernelsGiveWhatTheirGraphsGive(t *testing.T) {
	// The last has a vocabulary that ends in a lone id, and a last run of two columns.
	all := append(slices.Clone(raggedSizes), sizes{tokens: 13, keyHeads: 1, group: 1, headDim: 70, width: 1026, vocabulary: 193, prompts: 1, lanes: 14, columns: 40})
	inInt16(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		for _, operation := range []string{matmulName, logProbsName, decodeAttentionName, rowwiseName} {
			for i, s := range all {
				t.Run(fmt.Sprint(operation, "/", i), func(t *testing.T) { assertLikeGraph(t, d, sets, operation, s) })
			}
		}
	})
}

// Both operands' elements are off by up to half a step, and a step is their row's length over 32,700.
func TestInt16ErrsAsMuchAsItsRoundingPredicts(t *testing.T) {
	const tokens, in, out = 100, 576, 200
	predicted := math.Sqrt(2*in/12.0) / 32700
	inInt16(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		m := newMaker(d, sizes{})
		e := exercise{[]*device.Buffer{m.floats(1e-12, tokens, in), m.floats(1e9, out, in)}, func(in []*Node) []*Node {
			return append(bothMatmuls(in[0], in[1]), Sum(nil, Product("to,oi->ti", in[0], Transpose(in[1], 0, 1))))
		}}
		exact := e.results(d, t.Name(), nil)
		for _, set := range sets {
			for result, errors := range e.results(d, t.Name(), set) {
				for i := range errors {
					errors[i] -= exact[result][i]
				}
				assert.InEpsilon(t, predicted, rootMeanSquare(errors)/rootMeanSquare(exact[result]), 0.05, set[matmulName])
			}
		}
	})
}

// Parallel rows have the largest sums, and a lone element the largest integer.
func TestInt16NeitherOverflowsNorHidesANaN(t *testing.T) {
	const in = 1024
	lone := func(value float64) []float64 { return append(make([]float64, in-1), value) }
	rows := slices.Concat(slices.Repeat([]float64{3}, in), slices.Repeat([]float64{-3}, in), lone(5), lone(0), lone(math.NaN()))
	wanted := [][]float64{{9 * in, -9 * in, 15, 0}, {-9 * in, 9 * in, -15, 0}, {15, -15, 25, 0}, {0, 0, 0, 0}}
	inInt16(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		e := exercise{[]*device.Buffer{d.Floats(rows, 5, in)}, func(in []*Node) []*Node { return bothMatmuls(in[0], in[0]) }}
		for _, set := range sets {
			for _, products := range e.results(d, t.Name(), set) {
				for i, product := range products {
					if row, column := i/5, i%5; row == 4 || column == 4 {
						assert.True(t, math.IsNaN(product), i)
					} else {
						assert.InDelta(t, wanted[row][column], product, 1e-3*math.Abs(wanted[row][column]), i)
					}
				}
			}
		}
	})
}

func TestAnF16CacheSaturates(t *testing.T) {
	inInt16(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		inputs := []*device.Buffer{d.Zeros(dtypes.Float16, 1, 1, 1, 4), d.Ints([]int32{0}), d.Floats([]float64{1e6, -1e6, 1 + 0x1p-10, 0x1p-24}, 1, 1, 4)}
		e := exercise{inputs, func(in []*Node) []*Node { return []*Node{SetColumn(in[0], in[1], in[2])} }}
		for _, set := range append(sets, nil) {
			assert.Equal(t, []float64{65504, -65504, 1 + 0x1p-10, 0x1p-24}, e.results(d, t.Name(), set)[0])
		}
	})
}

// The counts of tokens reach each of the matmul's loops, and strips of several panels.
func TestATokenHasTheSameBitsInInt16WhateverItsBatchAndHoweverWeightsAreHeld(t *testing.T) {
	const in, out = 1062, 211
	inInt16(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		m := newMaker(d, sizes{})
		x := m.floats(1, 330, in)
		stored := m.normal(0.1, out, in).To(checkpoints.BF16)
		for _, set := range sets {
			var first []float64
			for _, dtype := range []dtypes.DType{dtypes.BFloat16, dtypes.Float32} {
				d.UseKernels(set)
				weights := d.Upload(stored, dtype)
				rounded := RoundToInt16(d, weights)
				require.NotNil(t, rounded)
				for _, tokens := range []int{330, 45, 32, 16, 5} {
					e := exercise{[]*device.Buffer{x, weights, rounded}, func(in []*Node) []*Node {
						x := Slice(in[0], AxisRange(0, tokens))
						return slices.Concat(bothMatmuls(x, in[1]), bothMatmuls(x, in[2]))
					}}
					for i, found := range e.results(d, fmt.Sprint(t.Name(), tokens), set) {
						if first == nil {
							first = found
						}
						assert.True(t, slices.Equal(first[:len(found)], found), "%s, %s, %d tokens, result %d", dtype, set[matmulName], tokens, i)
					}
				}
			}
		}
	})
}

// Weights that were rounded beforehand take the plain matmul.
func TestStrassenGivesThePlainMatmulsBitsEvenWhereItsOperandsOverflow(t *testing.T) {
	const rows, in = 1043, 1024 + 192
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float64, rows*in)
	for i := range values {
		values[i] = random.NormFloat64()
		// Strassen's algorithm adds column 0 to column 512. An outlier has most of its row's norm, so the sum of two overflows.
		if column := i % in; (column == 0 || column == 512) && random.IntN(6) == 0 {
			values[i] = math.Copysign(45, values[i])
		}
	}
	inInt16(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		x := d.Floats(values, rows, in)
		for _, set := range sets {
			d.UseKernels(set)
			e := exercise{[]*device.Buffer{x, RoundToInt16(d, x)}, func(in []*Node) []*Node {
				return append(bothMatmuls(in[0], in[0]), Logits(in[0], in[1]))
			}}
			found := e.results(d, t.Name(), set)
			plain := found[2]
			assert.True(t, slices.Equal(plain, found[0]), "Project, %s", set[matmulName])
			assert.True(t, slices.Equal(plain, found[1]), "Logits, %s", set[matmulName])
		}
	})
}
