package trainer

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/data"
)

func TestWeightSpreadIsTheMeanDistanceFromPlainDPO(t *testing.T) {
	preference := Preference{Loss: "full-step", Gamma: math.Log(3)}
	uneven := data.Pair{ChosenRewards: []float64{1, 0}, RejectedRewards: []float64{0.5, 0.5}}
	spread, concern := preference.WeightSpread([]data.Pair{uneven})
	assert.InDelta(t, 0.25, spread, 1e-12) // the chosen side's weights are 1 ± 1/2, and the rejected side's 1
	assert.Empty(t, concern)

	flat := []data.Pair{{ChosenRewards: []float64{1, 1}, RejectedRewards: []float64{0, 0}}}
	_, concern = preference.WeightSpread(flat)
	assert.Contains(t, concern, "plain DPO in effect")
	preference.Gamma = 0
	_, concern = preference.WeightSpread(flat)
	assert.Empty(t, concern, "flat weights were asked for")
}
