package device

import (
	"fmt"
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
	data     *pjrt.Buffer
	shape    shapes.Shape
	recorder *recorder // set instead of data, on a device that only records
}

var storedTypes = map[dtypes.DType]checkpoints.DType{
	dtypes.BFloat16: checkpoints.BF16,
	dtypes.Float32:  checkpoints.F32,
	dtypes.Float64:  checkpoints.F64,
}

func (d *Device) upload(data []byte, shape shapes.Shape) *Buffer {
	if len(data) != int(shape.Memory()) {
		panic(fmt.Errorf("uploading %d bytes as %s", len(data), shape))
	}
	if d.recorder != nil {
		return &Buffer{shape: shape, recorder: d.recorder}
	}
	transfer := d.client.BufferFromHost().FromRawData(data, xla.DTypeToXLA(shape.DType), shape.Dimensions)
	return &Buffer{data: must(transfer.Done()), shape: shape}
}

func (b *Buffer) download(into []byte) {
	if b.recorder != nil {
		b.recorder.event("fetch")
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

// Zeros makes a buffer of zeros. A GPU makes its own; on the CPU a copy is quicker than compiling.
func (d *Device) Zeros(dtype dtypes.DType, dimensions ...int) *Buffer {
	shape := shapes.Make(dtype, dimensions...)
	if d.gpu == nil {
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
	data := make([]byte, b.shape.Memory())
	b.download(data)
	return checkpoints.Tensor{DType: storedTypes[b.shape.DType], Shape: b.shape.Dimensions, Data: data}
}

// Entry describes a floating-point buffer for a safetensors file, which fetches it when its turn comes.
func (b *Buffer) Entry(name string) checkpoints.Entry {
	return checkpoints.Entry{Name: name, DType: storedTypes[b.shape.DType], Shape: b.shape.Dimensions,
		Load: func() (_ checkpoints.Tensor, err error) {
			defer Recover(&err)
			return b.Tensor(), nil
		}}
}

// Set overwrites the buffer with a tensor of the same dimensions.
func (d *Device) Set(b *Buffer, tensor checkpoints.Tensor) {
	fresh := d.Upload(tensor, b.shape.DType)
	if !fresh.shape.Equal(b.shape) {
		Free(fresh)
		panic(fmt.Errorf("found shape %v where %v belongs", tensor.Shape, b.shape.Dimensions))
	}
	Free(b)
	b.data = fresh.data
}

// Floats copies a floating-point buffer's values to the host.
func (b *Buffer) Floats() []float64 { return b.Tensor().Floats() }

// Ints copies an int32 buffer's values to the host.
func (b *Buffer) Ints() []int32 {
	values := make([]int32, b.shape.Size())
	b.download(bytesOf(values))
	return values
}

// Free releases buffers. Nil ones and those already freed are passed over.
func Free(buffers ...*Buffer) {
	for _, b := range buffers {
		if b != nil && b.data != nil {
			check(b.data.Destroy())
			b.data = nil
		}
	}
}

// Scope collects buffers that end their lives together.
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
