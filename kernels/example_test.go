package kernels_test

import (
	"context"
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// A linear layer with a residual connection, and then RMSNorm. The result is the same whether
// the device has kernels for them or runs their plain graphs.
func Example() {
	ctx := context.Background()
	d, err := device.Open(ctx, "cpu", device.F32)
	if err != nil {
		panic(err)
	}
	defer d.Close()
	if err := kernels.Choose(ctx, d); err != nil {
		panic(err)
	}

	inputs := []*device.Buffer{
		d.Floats([]float64{1, 2}, 1, 2),       // x [tokens, in]
		d.Floats([]float64{0, 1, 2, 0}, 2, 2), // weight [out, in]
		d.Floats([]float64{1, 1}, 2),          // the norm's gain
	}
	defer device.Free(inputs...)
	results := d.Run(device.Name{Program: "example"}, inputs, func(in []*graph.Node) []*graph.Node {
		x, weight, gain := in[0], in[1], in[2]
		y := kernels.Sum(x, kernels.Product("ti,oi->to", x, weight)) // x + x·weightᵀ
		return []*graph.Node{y, kernels.RMSNorm(y, gain, 1e-6)}
	})
	defer device.Free(results...)

	fmt.Printf("%.2f\n%.2f\n", results[0].Floats(), results[1].Floats())
	// Output:
	// [3.00 4.00]
	// [0.85 1.13]
}
