package model

import (
	"math"
	"path/filepath"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/checkpoints"
	"fullstep/device"
)

// mergeInto adds scale·B·A to weight. The matmul is in full precision, whatever the device's precision is.
func mergeInto(d *device.Device, weight *device.Buffer, loraA, loraB checkpoints.Tensor, scale float64) {
	factors := []*device.Buffer{d.Upload(loraA, d.Float()), d.Upload(loraB, d.Float())}
	defer device.Free(factors...)
	d.Update(device.Name{Program: "merge", Settings: scale}, []*device.Buffer{weight}, factors, func(state, in []*graph.Node) []*graph.Node {
		state[0] = graph.Add(state[0], graph.MulScalar(graph.Einsum("or,ri->oi", in[1], in[0]), scale))
		return nil
	})
}

// Export writes the source to dir as one model of the given type, with its adapter merged in.
// It works a tensor at a time. Rounding can undo a small update, so it also returns the size of the
// rounding error as a share of the size of the adapter's update.
func Export(d *device.Device, source Source, dir string, dtype checkpoints.DType) (lostShare float64, err error) {
	l := &loader{Model: &Model{device: d, source: source}}
	defer l.close()
	defer device.Recover(&err)
	if err := l.open(); err != nil {
		return 0, err
	}

	var updateSquares, errorSquares float64
	var entries []checkpoints.Entry
	for _, name := range l.base.Names() {
		shape, _ := l.base.Shape(name)
		entries = append(entries, checkpoints.Entry{Name: name, DType: dtype, Shape: shape, Load: func() (_ checkpoints.Tensor, err error) {
			defer device.Recover(&err)
			original := l.base.read(name, shape...)
			nameA, nameB := l.loraNames(strings.TrimPrefix(name, l.prefix))
			if !l.lora.has(nameA) {
				return original.To(dtype), nil
			}
			rank := l.loraConfig.Rank
			weight := d.Upload(original, d.Float())
			defer device.Free(weight)
			mergeInto(d, weight, l.lora.read(nameA, rank, shape[1]), l.lora.read(nameB, shape[0], rank), l.loraConfig.Scale())
			merged := weight.Tensor()
			updateSquares += squaredDistance(merged, original)
			errorSquares += squaredDistance(merged, merged.To(dtype))
			return merged.To(dtype), nil
		}})
	}
	if err := checkpoints.Write(filepath.Join(dir, weightsFile), entries); err != nil {
		return 0, err
	}
	if l.head != nil {
		if err := l.head.copyTo(filepath.Join(dir, RewardHeadFile)); err != nil {
			return 0, err
		}
		if err := writeIndex(dir, entries); err != nil {
			return 0, err
		}
	}
	if err := l.writeConfig(dir, dtype); err != nil {
		return 0, err
	}
	if updateSquares > 0 {
		lostShare = math.Sqrt(errorSquares / updateSquares)
	}
	return lostShare, l.checkAllUsed()
}

func squaredDistance(a, b checkpoints.Tensor) (sum float64) {
	others := b.Floats()
	for i, value := range a.Floats() {
		sum += (value - others[i]) * (value - others[i])
	}
	return sum
}
