package device

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/checkpoints"
)

// Buffer is an array on the device. Unlike a GoMLX tensor it keeps no copy on the host.
type Buffer struct {
	data   *pjrt.Buffer // nil on a device that only records
	shape  shapes.Shape
	device *Device // nil once it is freed
}

func (d *Device) hold(data *pjrt.Buffer, shape shapes.Shape) *Buffer {
	d.held.Add(int64(shape.Memory()))
	return &Buffer{data, shape, d}
}

var storedTypes = map[dtypes.DType]checkpoints.DType{
	dtypes.BFloat16: checkpoints.BF16,
	dtypes.Float16:  checkpoints.F16,
	dtypes.Float32:  checkpoints.F32,
	dtypes.Float64:  checkpoints.F64,
}

func (d *Device) upload(data []byte, shape shapes.Shape) *Buffer {
	if len(data) != int(shape.Memory()) {
		panic(fmt.Errorf("uploading %d bytes as %s", len(data), shape))
	}
	if d.recorder != nil {
		return d.hold(nil, shape)
	}
	transfer := d.client.BufferFromHost().FromRawData(data, xla.DTypeToXLA(shape.DType), shape.Dimensions)
	return d.hold(must(transfer.ToDeviceNum(d.index).Done()), shape)
}

func (b *Buffer) download(into []byte) {
	if recorder := b.device.recorder; recorder != nil {
		recorder.run("fetch", "fetch")
		return
	}
	check(b.data.ToHost(into))
}

// Upload copies a tensor to the device, converted to a floating-point type.
func (d *Device) Upload(tensor checkpoints.Tensor, dtype dtypes.DType) *Buffer {
	return d.upload(tensor.To(storedTypes[dtype]).Data, shapes.Make(dtype, tensor.Shape...))
}

// Floats uploads values as the device's Float type. Without dimensions it makes a scalar.
func (d *Device) Floats(values []float64, dimensions ...int) *Buffer {
	return d.Upload(checkpoints.FromFloats(storedTypes[d.Float()], values, dimensions...), d.Float())
}

// Ints uploads values as int32. Without dimensions it makes a scalar.
func (d *Device) Ints(values []int32, dimensions ...int) *Buffer {
	return d.upload(bytesOf(values), shapes.Make(dtypes.Int32, dimensions...))
}

// zeros is never written, so it takes up no memory.
var zeros [16 << 20]byte

// Zeros makes a buffer of zeros. A GPU makes its own; on the CPU a copy is quicker than compiling.
func (d *Device) Zeros(dtype dtypes.DType, dimensions ...int) *Buffer {
	shape := shapes.Make(dtype, dimensions...)
	if d.gpu == nil {
		if int(shape.Memory()) < len(zeros) {
			return d.upload(zeros[:shape.Memory()], shape)
		}
		d.limitFreedMemory()
		return d.upload(make([]byte, shape.Memory()), shape)
	}
	zero := d.Ints([]int32{0}) // an input, so that the compiled program does not hold the array as a constant
	defer Free(zero)
	return d.Run(Name{"zeros", shape.String()}, []*Buffer{zero}, func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{graph.BroadcastToDims(graph.ConvertDType(in[0], dtype), dimensions...)}
	})[0]
}

// Shape is the buffer's type and dimensions.
func (b *Buffer) Shape() shapes.Shape { return b.shape }

// Tensor copies a floating-point buffer to the host.
func (b *Buffer) Tensor() checkpoints.Tensor {
	return checkpoints.Tensor{DType: storedTypes[b.shape.DType], Shape: b.shape.Dimensions, Data: Fetch([]*Buffer{b})}
}

// CopyTo copies a buffer's bytes to the start of memory that the caller has.
func (b *Buffer) CopyTo(memory []byte) { b.download(memory[:b.shape.Memory()]) }

// Set overwrites a floating-point buffer with a tensor of the same dimensions.
func (b *Buffer) Set(tensor checkpoints.Tensor) {
	checkDimensions(tensor, b.shape.Dimensions)
	Overwrite([]*Buffer{b}, tensor.To(storedTypes[b.shape.DType]).Data)
}

func checkDimensions(tensor checkpoints.Tensor, dimensions []int) {
	if !slices.Equal(tensor.Shape, dimensions) {
		panic(fmt.Errorf("found shape %v where %v belongs", tensor.Shape, dimensions))
	}
}

// Fetch copies buffers' bytes to the host, one after another.
func Fetch(buffers []*Buffer) []byte {
	total := 0
	for _, b := range buffers {
		total += int(b.shape.Memory())
	}
	data := make([]byte, total)
	rest := data
	for _, b := range buffers {
		b.CopyTo(rest)
		rest = rest[b.shape.Memory():]
	}
	return data
}

// Overwrite is the reverse of Fetch.
func Overwrite(buffers []*Buffer, data []byte) {
	for _, b := range buffers {
		fresh := b.device.upload(data[:b.shape.Memory()], b.shape)
		Free(b)
		*b = *fresh
		data = data[b.shape.Memory():]
	}
}

// Floats copies a floating-point buffer's values to the host.
func (b *Buffer) Floats() []float64 { return b.Tensor().Floats() }

// Ints copies an int32 buffer's values to the host.
func (b *Buffer) Ints() []int32 {
	values := make([]int32, b.shape.Size())
	b.download(bytesOf(values))
	return values
}

// Free releases buffers. Nil ones and those already freed are skipped.
func Free(buffers ...*Buffer) {
	for _, b := range buffers {
		if b == nil || b.device == nil {
			continue
		}
		b.device.held.Add(-int64(b.shape.Memory()))
		if b.data != nil {
			check(b.data.Destroy())
		}
		b.data, b.device = nil, nil
	}
}

// Scope collects buffers that are freed together.
type Scope []*Buffer

// Keep adds a buffer to the scope and returns it.
func (s *Scope) Keep(b *Buffer) *Buffer {
	*s = append(*s, b)
	return b
}

// KeepAll is Keep for all of a program's results.
func (s *Scope) KeepAll(buffers []*Buffer) []*Buffer {
	*s = append(*s, buffers...)
	return buffers
}

// Free releases the scope's buffers.
func (s *Scope) Free() {
	Free(*s...)
	*s = nil
}

func bytesOf(values []int32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
