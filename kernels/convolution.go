package kernels

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// A short causal convolution of each of c channels on its own, followed by SiLU. Its weight is [w, c], with the
// newest token's tap last. In a tree the tokens before a node are its ancestors; parents [t] has −1 for a root.

// takeOrZero gathers along the first axis, and gives zeros for an index of −1.
func takeOrZero(x, indexes *Node) *Node {
	taken := Gather(x, InsertAxes(MaxScalar(indexes, 0), -1))
	found := GreaterOrEqual(indexes, ZerosLike(indexes))
	for found.Rank() < taken.Rank() {
		found = InsertAxes(found, -1)
	}
	return Where(BroadcastToDims(found, taken.Shape().Dimensions...), taken, ZerosLike(taken))
}

// lineage gives count arrays: the nodes' ancestors from the oldest on, and last the nodes themselves.
func lineage(parents, nodes *Node, count int) []*Node {
	generations := []*Node{nodes}
	for len(generations) < count {
		nodes = AddScalar(takeOrZero(AddScalar(parents, 1), nodes), -1)
		generations = append(generations, nodes)
	}
	slices.Reverse(generations)
	return generations
}

// Window is the last length rows of x [t, c] up to each of some nodes [n], as [n, length, c] in f32.
func Window(parents, x, nodes *Node, length int) *Node {
	return device.Widen(takeOrZero(x, Stack(lineage(parents, nodes, length), 1)))
}

func weighTaps(window, weight *Node) *Node { return ReduceSum(Mul(window, InsertAxes(weight, 0)), 1) }

func everyNode(parents *Node) *Node { return Iota(parents.Graph(), parents.Shape(), 0) }

// TreeConvolution convolves x [t, c] along every path of a tree.
func TreeConvolution(parents, x, weight *Node) *Node {
	if onCPU(x, deltaNetName) {
		return cpuCall(x, deltaNetName, cpu.Convolution, []shapes.Shape{operandLike(x)}).Apply(x, weight, parents)[0]
	}
	y, _ := SiLUGate.evaluate(weighTaps(Window(parents, x, everyNode(parents), weight.Shape().Dim(0)), weight))
	return device.Narrow(y)
}

// TreeConvolutionBackward gives its gradients in f32.
func TreeConvolutionBackward(parents, x, weight, dy *Node) (dx, dWeight *Node) {
	if onCPU(x, deltaNetName) {
		wanted := []shapes.Shape{floats(x.Shape().Dimensions...), weight.Shape()}
		results := cpuCall(x, deltaNetName, cpu.ConvolutionBackward, wanted).Apply(x, weight, parents, dy)
		return results[0], results[1]
	}
	taps := weight.Shape().Dim(0)
	window := Window(parents, x, everyNode(parents), taps)
	_, derivative := SiLUGate.evaluate(weighTaps(window, weight))
	dSum := Mul(device.Widen(dy), derivative)
	dx = Mul(dSum, Slice(weight, AxisElem(taps-1)))
	for tap, ancestors := range lineage(parents, everyNode(parents), taps)[:taps-1] {
		exists := ConvertDType(GreaterOrEqual(ancestors, ZerosLike(ancestors)), dSum.DType())
		dTap := Mul(Mul(dSum, Slice(weight, AxisElem(tap))), InsertAxes(exists, -1))
		dx = AddRows(dx, MaxScalar(ancestors, 0), dTap)
	}
	return dx, ReduceSum(Mul(window, InsertAxes(dSum, 1)), 0)
}

// ConvolutionStep convolves one new token a row, x [r, c]. The window [r, w, c] ends with the token before it,
// and comes back ending with x.
func ConvolutionStep(window, x, weight *Node) (y, nextWindow *Node) {
	taps := weight.Shape().Dim(0)
	nextWindow = SliceAxis(Concatenate([]*Node{window, InsertAxes(device.Widen(x), 1)}, 1), 1, AxisRange(1, taps+1))
	y, _ = SiLUGate.evaluate(weighTaps(nextWindow, weight))
	return device.Narrow(y), nextWindow
}
