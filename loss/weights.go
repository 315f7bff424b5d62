package loss

import (
	"math"
	"slices"

	"fullstep/data"
)

// Weighting turns steps' rewards into Full-Step-DPO's weights.
type Weighting string

// The weightings. γ is positive for the chosen response and negative for the rejected one.
const (
	Scaled   Weighting = "scaled"   // K·softmax(γr) over the K steps, so that γ = 0 is DPO
	Unscaled Weighting = "softmax"  // softmax(γr) over the steps, as in the paper
	Released Weighting = "released" // softmax(γr) over the tokens but the closing ones, as in the authors' code
	Drop     Weighting = "drop"     // 1 for the chosen response, and DropWeights for the rejected one
)

// StepWeights is K·softmax(γr): each step's weight relative to plain DPO's.
func StepWeights(rewards []float64, gamma float64) []float64 {
	return softmax(rewards, gamma, float64(len(rewards)))
}

// DropWeights blames a wrong solution's steps by how far each lowers the reward, which is before at the start:
//
//	max(0, rᵢ₋₁ − rᵢ), divided by the largest
//
// The softmax blames every step after an error too, since all have low rewards. If the reward never falls,
// every step has the weight 1.
func DropWeights(before float64, rewards []float64) []float64 {
	weights := make([]float64, len(rewards))
	largest := 0.0
	for i, reward := range rewards {
		weights[i] = max(0, before-reward)
		largest = max(largest, weights[i])
		before = reward
	}
	if largest == 0 {
		return ones(len(rewards))
	}
	for i := range weights {
		weights[i] /= largest
	}
	return weights
}

// PairSteps gives each step of a pair its weight relative to plain DPO's, from the two sides' rewards.
func (w Weighting) PairSteps(chosen, rejected []float64, gamma float64) (chosenWeights, rejectedWeights []float64) {
	if w != Drop || len(chosen) == 0 || len(rejected) == 0 {
		return StepWeights(chosen, gamma), StepWeights(rejected, -gamma)
	}
	// No reward model scores the bare problem. The right solution's first step has lost nothing, and stands for it.
	return ones(len(chosen)), DropWeights(chosen[0], rejected)
}

// PairTokens gives a weight to each trained token of a pair. Rows is the chosen side and then the rejected one.
func (w Weighting) PairTokens(rows data.Example, chosen, rejected []float64, gamma float64) (chosenWeights, rejectedWeights []float64) {
	if w != Drop {
		return TokenWeights(rows[0], chosen, gamma, w), TokenWeights(rows[1], rejected, -gamma, w)
	}
	chosenSteps, rejectedSteps := w.PairSteps(chosen, rejected, gamma)
	return spread(rows[0], chosenSteps), spread(rows[1], rejectedSteps)
}

// TokenWeights gives a weight to each trained token of row, from one reward a step. It is for the weightings
// that take a softmax: Drop needs both sides, and so PairTokens.
func TokenWeights(row data.Sequence, rewards []float64, gamma float64, weighting Weighting) []float64 {
	switch weighting {
	case Released:
		tokens := spread(row, rewards)
		return append(softmax(tokens[:len(tokens)-row.Closing], gamma, 1), make([]float64, row.Closing)...)
	case Unscaled:
		return spread(row, softmax(rewards, gamma, 1))
	default:
		return spread(row, StepWeights(rewards, gamma))
	}
}

func ones(count int) []float64 { return slices.Repeat([]float64{1}, count) }

// spread gives each trained token its step's value.
func spread(row data.Sequence, values []float64) (tokens []float64) {
	for step, end := range row.StepEnds {
		tokens = append(tokens, slices.Repeat(values[step:step+1], end-row.Start-len(tokens))...)
	}
	return tokens
}

// softmax is softmax(γx), scaled to add up to total.
func softmax(x []float64, gamma, total float64) []float64 {
	peak := math.Inf(-1)
	for _, value := range x {
		peak = max(peak, gamma*value)
	}
	weights := make([]float64, len(x))
	sum := 0.0
	for i, value := range x {
		weights[i] = math.Exp(gamma*value - peak)
		sum += weights[i]
	}
	for i := range weights {
		weights[i] *= total / sum
	}
	return weights
}
