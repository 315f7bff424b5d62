package loss_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/data"
	"fullstep/loss"
)

func TestDropWeightsBlameTheStepsWhereTheRewardFalls(t *testing.T) {
	// The falls are 0, 0.5, 0 and 0.125. The low reward of the third step is not its own fault.
	assert.Equal(t, []float64{0, 1, 0, 0.25}, loss.DropWeights(0.5, []float64{0.75, 0.25, 0.25, 0.125}))
	assert.Equal(t, []float64{1, 0}, loss.DropWeights(0.5, []float64{0.25, 0.25}))
	assert.Equal(t, []float64{1, 1}, loss.DropWeights(0.5, []float64{0.5, 0.75}), "with no fall, it is DPO")
}

func TestDropLeavesTheChosenSideAloneAndSpreadsOverTokens(t *testing.T) {
	chosen, rejected := loss.Drop.PairTokens(data.Example{threeSteps, threeSteps}, []float64{0.75, 0.25, 1}, []float64{0.5, 0, 0}, 2)
	assert.Equal(t, []float64{1, 1, 1, 1}, chosen)
	assert.Equal(t, []float64{0.5, 1, 1, 0}, rejected)
}

func TestProcessAdvantagesByHand(t *testing.T) {
	// The samples' mean rewards are 2, −2 and 0, so their baselines are −1, 1 and 0.
	rewards := [][]float64{{1, 3}, {-2}, {4, -4}}
	assert.Equal(t, [][]float64{{6, 4}, {-3}, {0, -4}}, loss.ProcessAdvantages(rewards, 1))
	assert.Equal(t, [][]float64{{4, 4}, {-3}, {2, -4}}, loss.ProcessAdvantages(rewards, 0.5))
}

func TestTreeAdvantagesByHand(t *testing.T) {
	// leaf has a prompt of one token, and a step of one token for each of ids.
	leaf := func(ids ...int32) data.Sequence {
		row := data.Sequence{IDs: append([]int32{0}, ids...), Start: 1}
		for i := range ids {
			row.StepEnds = append(row.StepEnds, i+2)
		}
		return row
	}
	// The root's value is 1/4, and the value after the steps 1 and 2 is 1/2.
	rows := []data.Sequence{leaf(1, 2, 3), leaf(1, 2, 4, 5), leaf(6, 7), leaf(6, 7)}
	assert.Equal(t, [][]float64{
		{0.25, 0.25, 0.5},
		{0, 0, -0.5, -0.5},
		{-0.25, -0.25},
		{0, 0},
	}, loss.TreeAdvantages(rows, []float64{1, 0, 0, 0}))
}
