package device_test

import (
	"testing"

	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/testmodel"
)

func TestUpdateOverwritesStateAndCompilesOnceForEachShape(t *testing.T) {
	d := testmodel.Device(t, device.F32)
	builds := 0
	add := func(sum, term *device.Buffer) {
		d.Update(device.Name{Program: "add"}, []*device.Buffer{nil, sum}, []*device.Buffer{term}, func(state, in []*graph.Node) []*graph.Node {
			builds++
			state[1] = graph.Add(state[1], in[0])
			return nil
		})
	}
	sum, term := d.Zeros(d.Float(), 2), d.Floats([]float64{1, 2}, 2)
	add(sum, term)
	add(sum, term)
	assert.Equal(t, []float64{2, 4}, sum.Floats())
	assert.Equal(t, []float64{1, 2}, term.Floats())
	assert.Equal(t, 1, builds)
	add(d.Zeros(d.Float(), 1), d.Floats([]float64{1}, 1))
	assert.Equal(t, 2, builds)
	assert.Equal(t, 3, d.Profile()["add"].Runs)
}

func TestAMatmulRoundsItsOperandsButNotItsSum(t *testing.T) {
	d := testmodel.Device(t, device.BF16)
	inputs := []*device.Buffer{d.Floats([]float64{256, 1.001}, 1, 2), d.Floats([]float64{1, 1}, 1, 2)}
	product := d.Run(device.Name{Program: "product"}, inputs, func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{device.Product("ti,oi->to", in[0], in[1])}
	})[0]
	assert.Equal(t, []float64{257}, product.Floats()) // bf16 has neither 1.001 nor 257
}

func TestAFailedCompilationIsAnErrorThatNamesTheProgram(t *testing.T) {
	d := testmodel.Device(t, device.F32)
	run := func() (err error) {
		defer device.Recover(&err)
		d.Run(device.Name{Program: "stranger"}, []*device.Buffer{d.Zeros(d.Float(), 2)}, func(in []*graph.Node) []*graph.Node {
			return device.CustomCall{Target: "no_such_kernel", Results: []shapes.Shape{in[0].Shape()}}.Apply(in[0])
		})
		return nil
	}
	err := run()
	assert.ErrorContains(t, err, "stranger")
	assert.ErrorContains(t, err, "no_such_kernel")
}

func TestAskingForAnAbsentGPUIsBadInput(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	_, err := device.Open(t.Context(), "cuda", device.Auto)
	require.ErrorContains(t, err, "no NVIDIA GPU")
	assert.True(t, input.IsBad(err))
}
