package loss_test

import (
	"math"
	"slices"
	"testing"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"

	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/loss"
)

// run gives a function's value at x, and its gradient. Constants are lists like x.
func run(t *testing.T, name string, f func(in []*Node) *Node, x []float64, constants ...[]float64) (value float64, gradient []float64) {
	d := testmodel.Device(t, device.F64)
	var inputs []*device.Buffer
	for _, values := range slices.Concat([][]float64{x}, constants) {
		inputs = append(inputs, d.Floats(values, 1, len(values)))
	}
	results := d.Run(device.Name{Program: "loss", Settings: t.Name() + name}, inputs, func(in []*Node) []*Node {
		value := ReduceAllSum(f(in))
		return append(Gradient(value, in[0]), value)
	})
	return results[1].Floats()[0], results[0].Floats()
}

// sides cuts log-probabilities, references, masks and weights into a chosen half and a rejected one.
func sides(in []*Node) (chosen, rejected loss.Response) {
	half := func(i int) loss.Response {
		cut := func(x *Node) *Node { return Split(x, 1, 2)[i] }
		return loss.Response{LogProbs: cut(in[0]), Reference: cut(in[1]), Mask: cut(in[2]), Weights: cut(in[3])}
	}
	return half(0), half(1)
}

func pairLoss(f func(chosen, rejected loss.Response, beta float64) *Node, beta float64) func([]*Node) *Node {
	return func(in []*Node) *Node {
		chosen, rejected := sides(in)
		return f(chosen, rejected, beta)
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var (
	logProbs  = []float64{-1, -0.2, -3, -0.5, -2, -0.1, -4, -9}
	reference = []float64{-1.5, -0.7, -3.5, -1, -2, -0.6, -3.5, -1}
	mask      = []float64{1, 1, 1, 1, 1, 1, 1, 0} // so ρ(w) = 2 and ρ(l) = 0
	ones      = slices.Repeat([]float64{1}, 8)
)

func TestDPOSumsLogRatiosOverTokens(t *testing.T) {
	value, _ := run(t, "", pairLoss(loss.DPO, 0.1), logProbs, reference, mask, ones)
	assert.InDelta(t, 0.59814, value, 1e-5) // −log σ(0.1·(4·0.5 − 0))
}

func TestDPOStartsAtLn2WithAGradientOfHalfBeta(t *testing.T) {
	value, gradient := run(t, "", pairLoss(loss.DPO, 0.1), logProbs, logProbs, mask, ones)
	assert.InDelta(t, math.Ln2, value, 1e-12)
	assert.InDeltaSlice(t, []float64{-0.05, -0.05, -0.05, -0.05, 0.05, 0.05, 0.05, 0}, gradient, 1e-12)
}

func TestTheVariantsOfDPOWorkedByHand(t *testing.T) {
	shorter := []float64{1, 1, 1, 1, 1, 1, 0, 0} // ρ(w) is 2 in four tokens, and ρ(l) is 0.5 in two
	smoothed := func(chosen, rejected loss.Response, beta float64) *Node {
		return loss.Smoothed(loss.DPO, chosen, rejected, beta, 0.1)
	}
	for name, c := range map[string]struct {
		f                 func(chosen, rejected loss.Response, beta float64) *Node
		value, derivative float64 // by the first log-probability
	}{
		"hinge":      {loss.Hinge, 1 - 0.5*1.5, -0.5},
		"ipo":        {loss.IPO, (0.25 - 1) * (0.25 - 1), 2 * (0.25 - 1) / 4},
		"normalized": {loss.NormalizedDPO, -math.Log(sigmoid(0.125)), -sigmoid(-0.125) * 0.5 / 4},
		"smoothed":   {smoothed, -0.9*math.Log(sigmoid(0.75)) - 0.1*math.Log(sigmoid(-0.75)), 0.5 * (0.1*sigmoid(0.75) - 0.9*sigmoid(-0.75))},
	} {
		value, gradient := run(t, name, pairLoss(c.f, 0.5), logProbs, reference, shorter, ones)
		assert.InDeltaSlice(t, []float64{c.value, c.derivative}, []float64{value, gradient[0]}, 1e-12, name)
	}
}

func TestDPOStaysFiniteAtHugeMargins(t *testing.T) {
	value, gradient := run(t, "", pairLoss(loss.DPO, 1), []float64{-5000, 0}, []float64{0, 0}, ones[:2], ones[:2])
	assert.Equal(t, 5000.0, value)
	assert.Equal(t, []float64{-1, 1}, gradient)
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	soft := []float64{1, 0, 0.3, 1, 0.9, 0, 0, 1}
	for name, f := range map[string]func([]*Node) *Node{
		"dpo":   pairLoss(loss.DPO, 0.7),
		"sft":   func(in []*Node) *Node { return loss.SFT(loss.Response{LogProbs: in[0], Mask: in[2]}) },
		"nll":   func(in []*Node) *Node { return loss.MeanNLL(loss.Response{LogProbs: in[0], Mask: in[2]}) },
		"steps": func(in []*Node) *Node { return loss.StepCrossEntropy(in[0], in[3], in[2]) },
	} {
		_, gradient := run(t, name, f, logProbs, reference, mask, soft)
		for i := range logProbs {
			at := func(shift float64) float64 {
				x := slices.Clone(logProbs)
				x[i] += shift
				value, _ := run(t, name, f, x, reference, mask, soft)
				return value
			}
			assert.InDelta(t, (at(1e-6)-at(-1e-6))/2e-6, gradient[i], 1e-8, name)
		}
	}
}

// The chosen side has steps of 1 and 3 tokens, and the rejected one of 2 and 1.
var (
	chosenRow, chosenRewards = testmodel.Row([]int32{0}, []int32{1}, []int32{2, 3, 4}), []float64{0.9, 0.2}
	rejectedRow              = testmodel.Row([]int32{0}, []int32{5, 6}, []int32{4})
	rejectedRewards          = []float64{0, 0.6}
)

func weights(gamma float64, weighting loss.Weighting) []float64 {
	return slices.Concat(loss.TokenWeights(chosenRow, chosenRewards, gamma, weighting), loss.TokenWeights(rejectedRow, rejectedRewards, -gamma, weighting), []float64{0})
}

func TestFullStepHasTheFormulasGradientStepByStep(t *testing.T) {
	const beta, gamma = 0.3, 2.0
	first, worst := sigmoid(gamma*(0.9-0.2)), sigmoid(gamma*0.6) // a softmax over two steps
	for weighting, steps := range map[loss.Weighting]float64{loss.Unscaled: 1, loss.Scaled: 2} {
		push := steps * beta * sigmoid(beta*(0-2))
		_, gradient := run(t, "", pairLoss(loss.FullStep, beta), logProbs, reference, mask, weights(gamma, weighting))
		assert.InDeltaSlice(t, []float64{-push * first, -push * (1 - first), -push * (1 - first), -push * (1 - first),
			push * worst, push * worst, push * (1 - worst), 0}, gradient, 1e-12, weighting)
	}
}

func TestTheReleasedFormWeightsTokensAndDampsThoseThatMoved(t *testing.T) {
	const beta, gamma = 0.3, 2.0
	// The softmax runs over tokens, and the end token has no part in it.
	total := math.Exp(gamma*0.9) + 2*math.Exp(gamma*0.2)
	push := sigmoid(beta * (0 - 2))
	first := -push * sigmoid(-0.5) * math.Exp(gamma*0.9) / total
	later := -push * sigmoid(-0.5) * math.Exp(gamma*0.2) / total
	_, gradient := run(t, "", pairLoss(loss.FullStepReleased, beta), logProbs, reference, mask, weights(gamma, loss.Released))
	assert.InDeltaSlice(t, []float64{first, later, later, 0, push * sigmoid(0) / 2, push * sigmoid(0.5) / 2, 0, 0}, gradient, 1e-12)
}

func TestGammaZeroIsDPO(t *testing.T) {
	_, plain := run(t, "dpo", pairLoss(loss.DPO, 0.3), logProbs, reference, mask, ones)
	_, weighted := run(t, "full-step", pairLoss(loss.FullStep, 0.3), logProbs, reference, mask, weights(0, loss.Scaled))
	assert.InDeltaSlice(t, plain, weighted, 1e-14)
}

func TestEqualZeroOrHugeRewardsGiveFiniteWeights(t *testing.T) {
	assert.Equal(t, []float64{1, 1, 1}, loss.StepWeights([]float64{0, 0, 0}, -2))
	assert.Equal(t, []float64{2, 0}, loss.StepWeights([]float64{1e6, 0}, 2))
}

func TestASoftLabelIsNotRounded(t *testing.T) {
	value, gradient := run(t, "", func(in []*Node) *Node { return loss.StepCrossEntropy(in[0], in[1], in[2]) }, []float64{math.Log(3)}, []float64{0.75}, ones[:1])
	assert.InDelta(t, 0.56234, value, 1e-5)
	assert.InDelta(t, 0, gradient[0], 1e-12)
}
