package kernels

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// RoundToInt16 rounds weights [out, in] once, where [device.Int16] would have each matmul round them again.
// Only [Logits], [Project] and [AddProjection] can read the copy.
// Their results have the same bits as without it. The exception is a batch of up to 4 tokens, which would be multiplied in f32.
//
// It returns nil if the device does not multiply in int16, or if the weights are quantized, or their rows are short or of odd length.
func RoundToInt16(d *device.Device, weights *device.Buffer) *device.Buffer {
	shape := weights.Shape()
	if d.MatmulPrecision() != device.Int16 || d.Kernels()[matmulName] == "" || !shape.DType.IsFloat() {
		return nil
	}
	rows, depth := shape.Dim(0), shape.Dim(1)
	if depth < cpu.Int16LeastDepth || depth%2 != 0 {
		return nil
	}
	scales := (depth + cpu.Int16Depth - 1) / cpu.Int16Depth
	rounded := shapes.Make(dtypes.Uint32, rows, depth/2+scales)
	return d.Run(device.Name{Program: "round_to_int16"}, []*device.Buffer{weights}, func(in []*Node) []*Node {
		return cpuCall(in[0], matmulName, cpu.RoundWeights, []shapes.Shape{rounded}).Apply(asWeights(in[0]))
	})[0]
}
