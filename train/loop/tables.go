package loop

import (
	"slices"
	"sync"

	"fullstep/checkpoints"
	"fullstep/device"
)

// tables uploads rows of uneven length as padded tables. A GPU is idle meanwhile, and most cells are
// padding, so those are never touched.
type tables struct {
	device *device.Device
	scope  *device.Scope
	height int
	empty  map[int]*device.Buffer // by width; the tables that hold nothing share it
}

func (t tables) upload(rows [][]float64, width int) *device.Buffer {
	isEmpty := !slices.ContainsFunc(rows, func(row []float64) bool { return len(row) > 0 })
	if isEmpty && t.empty[width] != nil {
		return t.empty[width]
	}
	dtype := checkpoints.F32
	if t.device.Precision() == device.F64 {
		dtype = checkpoints.F64
	}
	cellBytes := t.device.Float().Size()
	rowBytes := width * cellBytes
	table := checkpoints.Tensor{DType: dtype, Shape: []int{t.height, width}, Data: make([]byte, t.height*rowBytes)}
	for i, row := range rows {
		copy(table.Data[i*rowBytes:][:len(row)*cellBytes:rowBytes], checkpoints.FromFloats(dtype, row, len(row)).Data)
	}
	buffer := t.scope.Keep(t.device.Upload(table, t.device.Float()))
	if isEmpty {
		t.empty[width] = buffer
	}
	return buffer
}

// tableReader gives the start of a table's rows. It fetches the table when a cell is first asked for.
func tableReader(buffer *device.Buffer) func(row, length int) []float64 {
	fetch := sync.OnceValue(buffer.Tensor)
	return func(row, length int) []float64 {
		if length == 0 {
			return []float64{}
		}
		table := fetch()
		cellBytes := buffer.Shape().DType.Size()
		cells := table.Data[row*table.Shape[1]*cellBytes:][:length*cellBytes]
		return checkpoints.Tensor{DType: table.DType, Shape: []int{length}, Data: cells}.Floats()
	}
}
