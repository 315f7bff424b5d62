package checkpoints_test

import (
	"fmt"
	"os"
	"path/filepath"

	"fullstep/checkpoints"
)

// Save a tensor in bf16, and read it back.
func Example() {
	dir, err := os.MkdirTemp("", "weights-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	weight := checkpoints.FromFloats(checkpoints.F32, []float64{1, 2, 3, 3.14159}, 2, 2)
	entry := checkpoints.Entry{
		Name:  "linear.weight",
		DType: checkpoints.BF16,
		Shape: weight.Shape,
		Load:  func() (checkpoints.Tensor, error) { return weight, nil },
	}
	if err := checkpoints.Write(filepath.Join(dir, "model.safetensors"), []checkpoints.Entry{entry}); err != nil {
		panic(err)
	}

	reader, err := checkpoints.Open(dir)
	if err != nil {
		panic(err)
	}
	defer func() { _ = reader.Close() }()
	stored, err := reader.Read("linear.weight")
	if err != nil {
		panic(err)
	}
	fmt.Println(stored.DType, stored.Shape, stored.Floats())
	// Output: BF16 [2 2] [1 2 3 3.140625]
}
