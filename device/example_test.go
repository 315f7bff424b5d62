package device_test

import (
	"context"
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Upload two matrices, multiply them in a compiled program, and fetch the result.
func Example() {
	d, err := device.Open(context.Background(), "cpu", device.F32)
	if err != nil {
		panic(err)
	}
	defer d.Close()

	x := d.Floats([]float64{1, 2}, 1, 2)                  // [tokens, in]
	weight := d.Floats([]float64{1, 0, 0, 1, 1, 1}, 3, 2) // [out, in]
	defer device.Free(x, weight)

	// The function runs once, to build the graph. Later calls with this name and these shapes reuse the program.
	results := d.Run(device.Name{Program: "linear"}, []*device.Buffer{x, weight}, func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{device.Product("ti,oi->to", in[0], in[1])}
	})
	defer device.Free(results...)

	fmt.Println(results[0].Shape().Dimensions, results[0].Floats())
	// Output: [1 3] [1 2 3]
}
