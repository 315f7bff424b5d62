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

// merged is one of the base's tensors with the adapter's update added, if it has one.
func (l *loader) merged(name string, original checkpoints.Tensor) (_ checkpoints.Tensor, adapted bool) {
	nameA, nameB := l.loraNames(strings.TrimPrefix(name, l.prefix))
	if !l.lora.has(nameA) {
		return original, false
	}
	rank, shape := l.loraConfig.Rank, original.Shape
	weight := l.device.Upload(original, l.device.Float())
	defer device.Free(weight)
	mergeInto(l.device, weight, l.lora.read(nameA, rank, shape[1]), l.lora.read(nameB, shape[0], rank), l.loraConfig.Scale())
	return weight.Tensor(), true
}

// LoadExported loads a frozen model as an export would hold it: with the adapter merged in, and each matrix rounded.
func LoadExported(d *device.Device, source Source, round func(checkpoints.Tensor) checkpoints.Tensor) (*Model, error) {
	l := &loader{Model: &Model{device: d, source: source}, round: round}
	return l.load()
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
			merged, adapted := l.merged(name, original)
			rounded := merged.To(dtype)
			if adapted {
				updateSquares += squaredDistance(merged, original)
				errorSquares += squaredDistance(merged, rounded)
			}
			return rounded, nil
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
