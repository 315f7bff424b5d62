package loop

import (
	"fmt"
	"math"
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/internal/stats"
	"fullstep/model"
)

// PyTorch's defaults.
const (
	beta1   = 0.9
	beta2   = 0.999
	epsilon = 1e-8
)

// adamW updates weights and its own moments in place, a group of parameters to a program. Each device
// does so for its own part of them.
type adamW struct {
	device *device.Device
	groups []parameterGroup
}

type parameterGroup struct {
	parameters    []*model.Weight
	first, second []device.Split // moments
}

func newAdamW(m *model.Model) *adamW {
	a := &adamW{device: m.Device()}
	for _, parameters := range m.Trainable() {
		group := parameterGroup{parameters: parameters}
		for _, p := range parameters {
			group.first = append(group.first, a.device.SplitZeros(p.Master.Dimensions...))
			group.second = append(group.second, a.device.SplitZeros(p.Master.Dimensions...))
		}
		a.groups = append(a.groups, group)
	}
	return a
}

// moments visits every moment with the name that it is saved under.
func (a *adamW) moments(yield func(string, device.Split) bool) {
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
		device.Free(moment.Parts...)
	}
}

// on lists a device's parts of the group's arrays.
func (g parameterGroup) on(d *device.Device) (weights, gradients, first, second []*device.Buffer) {
	for i, p := range g.parameters {
		weights = append(weights, p.Master.Parts[d.Index()])
		gradients = append(gradients, p.Summed.Parts[d.Index()])
		first = append(first, g.first[i].Parts[d.Index()])
		second = append(second, g.second[i].Parts[d.Index()])
	}
	return weights, gradients, first, second
}

func (a *adamW) gradientNorm() (float64, error) {
	byDevice := make([]float64, len(a.device.All()))
	err := a.device.OnEach(func(d *device.Device) error {
		squares := d.Floats([]float64{0})
		defer device.Free(squares)
		for _, group := range a.groups {
			_, gradients, _, _ := group.on(d)
			d.Update(device.Name{Program: "gradient_norm"}, []*device.Buffer{squares}, gradients, func(sum, gradients []*Node) []*Node {
				for _, gradient := range gradients {
					sum[0] = Add(sum[0], ReduceAllSum(Square(gradient)))
				}
				return nil
			})
		}
		byDevice[d.Index()] = squares.Floats()[0]
		return nil
	})
	return math.Sqrt(stats.Sum(byDevice)), err
}

// update takes the step with the given number, counted from 1, on the gradients times clip, and clears them.
func (a *adamW) update(step int, rate, decay, clip float64) error {
	return a.device.OnEach(func(d *device.Device) error {
		scalars := d.Floats([]float64{
			clip, 1 - rate*decay, rate / (1 - math.Pow(beta1, float64(step))), 1 / math.Sqrt(1-math.Pow(beta2, float64(step))),
		}, 4)
		defer device.Free(scalars)
		for _, group := range a.groups {
			group.update(d, scalars)
		}
		return nil
	})
}

// update does not decay norms' gains and biases.
func (g parameterGroup) update(d *device.Device, scalars *device.Buffer) {
	var decays []bool
	for _, p := range g.parameters {
		decays = append(decays, len(p.Master.Dimensions) > 1)
	}
	n := len(decays)
	name := device.Name{Program: "adamw", Settings: fmt.Sprint(decays)}
	d.Update(name, slices.Concat(g.on(d)), []*device.Buffer{scalars}, func(state, in []*Node) []*Node {
		scalar := func(i int) *Node { return Reshape(Slice(in[0], AxisElem(i))) }
		clip, kept, stepSize, unbias := scalar(0), scalar(1), scalar(2), scalar(3)
		weights, gradients, first, second := state[:n], state[n:2*n], state[2*n:3*n], state[3*n:]
		for i := range n {
			gradient := Mul(gradients[i], clip)
			first[i] = Add(MulScalar(first[i], beta1), MulScalar(gradient, 1-beta1))
			second[i] = Add(MulScalar(second[i], beta2), MulScalar(Square(gradient), 1-beta2))
			if decays[i] {
				weights[i] = Mul(weights[i], kept)
			}
			weights[i] = Sub(weights[i], Div(Mul(stepSize, first[i]), AddScalar(Mul(Sqrt(second[i]), unbias), epsilon)))
			gradients[i] = ZerosLike(gradient)
		}
		return nil
	})
}
