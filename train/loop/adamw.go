package loop

import (
	"math"
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/model"
)

// PyTorch's defaults.
const (
	beta1   = 0.9
	beta2   = 0.999
	epsilon = 1e-8
)

// adamW updates weights and its own moments in place, a group of parameters to a program.
type adamW struct {
	device *device.Device
	groups []parameterGroup
}

type parameterGroup struct {
	parameters    []*model.Weight
	first, second []*device.Buffer // moments
}

func newAdamW(m *model.Model) *adamW {
	a := &adamW{device: m.Device()}
	for _, parameters := range m.Trainable() {
		group := parameterGroup{parameters: parameters}
		for _, p := range parameters {
			shape := p.Value.Shape()
			group.first = append(group.first, a.device.Zeros(shape.DType, shape.Dimensions...))
			group.second = append(group.second, a.device.Zeros(shape.DType, shape.Dimensions...))
		}
		a.groups = append(a.groups, group)
	}
	return a
}

// moments visits every moment with the name that it is saved under.
func (a *adamW) moments(yield func(string, *device.Buffer) bool) {
	for _, group := range a.groups {
		for i, p := range group.parameters {
			if !yield(p.Name+".exp_avg", group.first[i]) || !yield(p.Name+".exp_avg_sq", group.second[i]) {
				return
			}
		}
	}
}

func (a *adamW) free() {
	for _, moment := range a.moments {
		device.Free(moment)
	}
}

func (a *adamW) gradientNorm() float64 {
	squares := a.device.Floats([]float64{0})
	defer device.Free(squares)
	for _, group := range a.groups {
		a.device.Update(device.Name{Program: "gradient_norm"}, []*device.Buffer{squares}, model.Gradients(group.parameters), func(sum, gradients []*Node) []*Node {
			for _, gradient := range gradients {
				sum[0] = Add(sum[0], ReduceAllSum(Square(gradient)))
			}
			return nil
		})
	}
	return math.Sqrt(squares.Floats()[0])
}

// update takes the step with the given number, counted from 1, on the gradients times clip, and
// clears them. Norms' gains and biases do not decay.
func (a *adamW) update(step int, rate, decay, clip float64) {
	scalars := a.device.Floats([]float64{
		clip, 1 - rate*decay, rate / (1 - math.Pow(beta1, float64(step))), 1 / math.Sqrt(1-math.Pow(beta2, float64(step))),
	}, 4)
	defer device.Free(scalars)
	for _, group := range a.groups {
		n := len(group.parameters)
		state := slices.Concat(model.Values(group.parameters), model.Gradients(group.parameters), group.first, group.second)
		a.device.Update(device.Name{Program: "adamw"}, state, []*device.Buffer{scalars}, func(state, in []*Node) []*Node {
			scalar := func(i int) *Node { return Reshape(Slice(in[0], AxisElem(i))) }
			clip, kept, stepSize, unbias := scalar(0), scalar(1), scalar(2), scalar(3)
			weights, gradients, first, second := state[:n], state[n:2*n], state[2*n:3*n], state[3*n:]
			for i := range n {
				gradient := Mul(gradients[i], clip)
				first[i] = Add(MulScalar(first[i], beta1), MulScalar(gradient, 1-beta1))
				second[i] = Add(MulScalar(second[i], beta2), MulScalar(Square(gradient), 1-beta2))
				if weights[i].Rank() > 1 {
					weights[i] = Mul(weights[i], kept)
				}
				weights[i] = Sub(weights[i], Div(Mul(stepSize, first[i]), AddScalar(Mul(Sqrt(second[i]), unbias), epsilon)))
				gradients[i] = ZerosLike(gradient)
			}
			return nil
		})
	}
}
