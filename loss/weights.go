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
)

// StepWeights is K·softmax(γr): each step's weight relative to plain DPO's.
func StepWeights(rewards []float64, gamma float64) []float64 {
	return softmax(rewards, gamma, float64(len(rewards)))
}

// TokenWeights gives a weight to each trained token of row, from one reward a step.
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
