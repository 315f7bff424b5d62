package device

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"golang.org/x/sync/errgroup"

	"fullstep/checkpoints"
)

// All lists the devices that were opened together, of which Open gave the first.
func (d *Device) All() []*Device { return d.all }

// Index is the device's place in All.
func (d *Device) Index() int { return d.index }

// OnEach runs work for all the devices at once, and returns a panic of device code as an error.
func (d *Device) OnEach(work func(*Device) error) error {
	var workers errgroup.Group
	for _, each := range d.all {
		workers.Go(func() (err error) {
			defer Recover(&err)
			return work(each)
		})
	}
	return workers.Wait()
}

// Copy copies another device's buffer to this one.
func (d *Device) Copy(b *Buffer) *Buffer {
	if d.recorder != nil {
		return d.hold(nil, b.shape)
	}
	return d.hold(must(b.data.CopyToDevice(d.client.AddressableDevices()[d.index])), b.shape)
}

// Split is an array of the Float type that is sharded among the devices. The parts are equal ranges
// of its elements, the last ones padded with zeros. With one device, the part has the array's own shape.
type Split struct {
	Parts      []*Buffer
	Dimensions []int
}

func (d *Device) partSize(dimensions []int) int {
	return (shapes.Make(d.Float(), dimensions...).Size() + len(d.all) - 1) / len(d.all)
}

// SplitZeros makes a Split of zeros.
func (d *Device) SplitZeros(dimensions ...int) Split {
	s := Split{Dimensions: dimensions}
	if len(d.all) > 1 {
		dimensions = []int{d.partSize(dimensions)}
	}
	for _, each := range d.all {
		s.Parts = append(s.Parts, each.Zeros(d.Float(), dimensions...))
	}
	return s
}

// Set overwrites the array with a tensor of the same dimensions.
func (s Split) Set(tensor checkpoints.Tensor) {
	if len(s.Parts) == 1 {
		s.Parts[0].Set(tensor)
		return
	}
	checkDimensions(tensor, s.Dimensions)
	shape := s.Parts[0].shape
	size := int(shape.Memory())
	rest := tensor.To(storedTypes[shape.DType]).Data
	for _, part := range s.Parts {
		own := rest[:min(size, len(rest))]
		rest = rest[len(own):]
		padded := append(slices.Clip(own), make([]byte, size-len(own))...)
		part.Set(checkpoints.Tensor{DType: storedTypes[shape.DType], Shape: shape.Dimensions, Data: padded})
	}
}

// Tensor joins the parts on the host.
func (s Split) Tensor() checkpoints.Tensor {
	shape := s.Parts[0].shape
	unpadded := shapes.Make(shape.DType, s.Dimensions...).Memory()
	return checkpoints.Tensor{DType: storedTypes[shape.DType], Shape: s.Dimensions, Data: Fetch(s.Parts)[:unpadded]}
}

// Entry describes the array for a safetensors file, which fetches it when its turn comes.
func (s Split) Entry(name string) checkpoints.Entry {
	return checkpoints.Entry{Name: name, DType: storedTypes[s.Parts[0].shape.DType], Shape: s.Dimensions,
		Load: func() (_ checkpoints.Tensor, err error) {
			defer Recover(&err)
			return s.Tensor(), nil
		}}
}

// Spread pairs a whole array on every device with a sharded array of the same dimensions.
type Spread struct {
	Wholes []*Buffer
	Split
}

// SumInto is a reduce-scatter: it sets each Split to the sum of its Wholes. Then it clears the Wholes.
func (d *Device) SumInto(arrays []Spread) {
	const addition = `({
    ^bb0(%x: tensor<f32>, %y: tensor<f32>):
      %sum = "stablehlo.add"(%x, %y) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%sum) : (tensor<f32>) -> ()
    })`
	d.updateOnAll("reduce_scatter", arrays, func(whole, part *graph.Node) (_, _ *graph.Node) {
		flat := graph.Reshape(whole, -1)
		if padding := len(d.all)*part.Shape().Size() - flat.Shape().Size(); padding > 0 {
			flat = graph.Concatenate([]*graph.Node{flat, graph.Zeros(flat.Graph(), shapes.Make(flat.DType(), padding))}, 0)
		}
		return whole, d.collective(`"stablehlo.reduce_scatter"(%a0) `+addition+` {scatter_dimension = 0 : i64`, flat, part.Shape())
	})
	// Clearing is a separate program. In the same one, XLA would first copy the arrays for the collective to read.
	check(d.OnEach(func(each *Device) error {
		var wholes []*Buffer
		for _, array := range arrays {
			wholes = append(wholes, array.Wholes[each.index])
		}
		each.Update(Name{Program: "clear"}, wholes, nil, func(state, _ []*graph.Node) []*graph.Node {
			for i := range state {
				state[i] = graph.ZerosLike(state[i])
			}
			return nil
		})
		return nil
	}))
}

// CopyOut is an all-gather: it sets all the Wholes to their Split, in their own type.
func (d *Device) CopyOut(arrays []Spread) {
	d.updateOnAll("all_gather", arrays, func(whole, part *graph.Node) (_, _ *graph.Node) {
		flat := d.collective(`"stablehlo.all_gather"(%a0) {all_gather_dim = 0 : i64`, graph.ConvertDType(part, whole.DType()),
			shapes.Make(whole.DType(), len(d.all)*part.Shape().Size()))
		return graph.Reshape(graph.Slice(flat, graph.AxisRange(0, whole.Shape().Size())), whole.Shape().Dimensions...), part
	})
}

// updateOnAll updates arrays by one program that all devices run at once.
func (d *Device) updateOnAll(name string, arrays []Spread, update func(whole, part *graph.Node) (_, _ *graph.Node)) {
	var state []*Buffer // a device's, and then the next one's
	for index := range d.all {
		for _, array := range arrays {
			state = append(state, array.Wholes[index], array.Parts[index])
		}
	}
	own := state[:2*len(arrays)]
	p := d.programFor(Name{Program: name}, own, len(own), len(d.all), func(state, _ []*graph.Node) []*graph.Node {
		for i := 0; i < len(state); i += 2 {
			state[i], state[i+1] = update(state[i], state[i+1])
		}
		return nil
	})
	d.execute(name, p, state, nil)
}

// collective applies an operation among all devices, whose text is given up to the end of its own attributes.
// GoMLX has only AllReduce.
func (d *Device) collective(operation string, operand *graph.Node, result shapes.Shape) *graph.Node {
	var replicas []string
	for index := range d.all {
		replicas = append(replicas, fmt.Sprint(index))
	}
	return callText(fmt.Sprintf(`(%%a0: %[1]s) -> (%[2]s) {
    %%r0 = %[3]s, replica_groups = dense<[[%[4]s]]> : tensor<1x%[5]dxi64>} : (%[1]s) -> %[2]s
    "func.return"(%%r0) : (%[2]s) -> ()
  }`, xla.ShapeToXLA(operand.Shape()).ToStableHLO(), xla.ShapeToXLA(result).ToStableHLO(), operation, strings.Join(replicas, ", "), len(replicas)),
		[]*graph.Node{operand}, []shapes.Shape{result})[0]
}
