package kernels

import (
	"math"
	"testing"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"

	"fullstep/device"
)

// meanEmbedding is the mean of an embedding's rows, under the softmax of one of its columns.
func meanEmbedding(embedding []float64, width, column int) []float64 {
	mean := make([]float64, width)
	total := 0.0
	for start := 0; start < len(embedding); start += width {
		row := embedding[start : start+width]
		weight := math.Exp(row[column])
		total += weight
		for i, value := range row {
			mean[i] += weight * value
		}
	}
	for i := range mean {
		mean[i] /= total
	}
	return mean
}

// As in a trained model, most ids are unlikely, and yet together they have a few percent of the probability.
// Token t's logits are the embedding's column t % logitColumns. Its last column is all ones, and so shows any probability that is lost.
func TestTheHeadsGradientKeepsTheProbabilityOfUnlikelyIDs(t *testing.T) {
	const tokens, vocabulary, width, logitColumns = 150, 20001, 70, 5
	inPrecisions(t, func(t *testing.T, d *device.Device, sets []device.Kernels) {
		m := newMaker(d, sizes{})
		embedding := make([]float64, vocabulary*width)
		for i := range embedding {
			embedding[i] = math.Round(16*m.random.NormFloat64()) / 16 // exact in bf16
			if i%width < logitColumns {
				embedding[i] *= 4
			} else if i%width == width-1 {
				embedding[i] = 1
			}
		}
		embedding[9000*width] = 30 // one column's tokens are nearly certain
		var means [logitColumns][]float64
		var likeliest [logitColumns]int
		for column := range logitColumns {
			means[column] = meanEmbedding(embedding, width, column)
			for id := range vocabulary {
				if embedding[id*width+column] > embedding[likeliest[column]*width+column] {
					likeliest[column] = id
				}
			}
		}
		hidden := make([]float64, tokens*width)
		targets := make([]int32, tokens)
		for token := range tokens {
			hidden[token*width+token%logitColumns] = 1
			targets[token] = int32(likeliest[token%logitColumns])
			if token%7 == 0 {
				targets[token] = m.random.Int32N(vocabulary)
			}
		}

		inputs := []*device.Buffer{d.Floats(hidden, tokens, width), d.Floats(embedding, vocabulary, width), d.Ints(targets, tokens)}
		e := exercise{inputs, func(in []*Node) []*Node { return []*Node{LogProbs(in[0], in[1], in[2], true).Slopes} }}
		tolerance := 2e-3
		if d.ChosenPrecision() == device.F32 {
			tolerance = 2e-5
		}
		for _, set := range sets {
			slopes := e.results(d, t.Name(), set)[0]
			for token, target := range targets {
				errors := slopes[token*width : (token+1)*width]
				for i := range errors {
					errors[i] -= embedding[int(target)*width+i] - means[token%logitColumns][i]
				}
				assert.Less(t, rootMeanSquare(errors[logitColumns:]), tolerance, "token %d", token)
				assert.InDelta(t, 0, errors[width-1], tolerance, "token %d", token)
			}
		}
	}, device.F32, device.BF16, device.Int16)
}
