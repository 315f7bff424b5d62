package loss_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/stretchr/testify/assert"

	"fullstep/internal/stats"
	"fullstep/internal/testmodel"
	"fullstep/loss"
)

func TestTheClipStopsGainsButNotLosses(t *testing.T) {
	ratios, advantages := []float64{1, 1.5, 1.5, 0.5, 0.5, 9}, []float64{2, 1, -1, 1, -1, 1}
	var logRatios []float64
	for _, ratio := range ratios {
		logRatios = append(logRatios, math.Log(ratio))
	}
	value, gradient := run(t, "", func(in []*Node) *Node {
		clipped, _ := loss.ClippedPolicy(loss.Response{LogProbs: in[0], Mask: in[2]}, loss.Experience{Old: ZerosLike(in[0]), Advantages: in[1]}, 0.2)
		return clipped
	}, logRatios, advantages, []float64{1, 1, 1, 1, 1, 0})
	assert.InDelta(t, -2-1.2+1.5-0.5+0.8, value, 1e-12)
	assert.InDeltaSlice(t, []float64{-2, 0, 1.5, -0.5, 0, 0}, gradient, 1e-12)
}

func TestAValueThatHasMovedFarTowardsItsReturnStops(t *testing.T) {
	value, gradient := run(t, "", func(in []*Node) *Node {
		one := OnesLike(in[0])
		clipped, _ := loss.ClippedValue(loss.Response{Mask: one}, loss.Experience{Values: in[0], OldValues: MulScalar(one, 0.1), Returns: one}, 0.2)
		return clipped
	}, []float64{0.1, 0.27, 0.9, -0.5})
	assert.InDelta(t, (0.81+0.73*0.73+0.49+2.25)/2, value, 1e-12)
	assert.InDeltaSlice(t, []float64{-0.9, -0.73, 0, -1.5}, gradient, 1e-12)
}

func TestTheKLTermIsPositiveAndPullsTowardsTheReference(t *testing.T) {
	value, gradient := run(t, "", func(in []*Node) *Node {
		return loss.KL(loss.Response{LogProbs: in[0], Reference: in[1], Mask: OnesLike(in[0])})
	}, []float64{-1, -3, -2}, []float64{-2, -2, -2})
	assert.InDelta(t, 1/math.E+math.E-2, value, 1e-12)
	assert.InDeltaSlice(t, []float64{1 - 1/math.E, 1 - math.E, 0}, gradient, 1e-12)
}

func TestGAEByHand(t *testing.T) {
	advantages, returns := loss.GAE([]float64{0, 0.5, 1}, []float64{0.2, 0.4, 0.6}, 0.9, 0.5)
	// δ = 0.16, 0.64 and 0.4.
	assert.InDeltaSlice(t, []float64{0.16 + 0.45*0.82, 0.64 + 0.45*0.4, 0.4}, advantages, 1e-12)
	assert.InDeltaSlice(t, []float64{0.729, 1.22, 1}, returns, 1e-12)
}

func TestDropsNeverPayForAnExtraStep(t *testing.T) {
	assert.InDeltaSlice(t, []float64{-0.1, 0, -0.7, 0}, loss.Drops([]float64{0.9, 1, 0.2, 0.5}), 1e-12)
	random := rand.New(rand.NewPCG(1, 1))
	for scores := []float64{0.99}; len(scores) < 50; {
		longer := slices.Insert(slices.Clone(scores), random.IntN(len(scores)+1), random.Float64())
		assert.LessOrEqual(t, stats.Sum(loss.Drops(longer)), stats.Sum(loss.Drops(scores))+1e-12)
		assert.InDelta(t, slices.Min(longer)-1, stats.Sum(loss.Drops(longer)), 1e-12)
		scores = longer
	}
}

func TestGroupAdvantagesSumTheWhitenedRewardsToCome(t *testing.T) {
	long := loss.Episode{Row: testmodel.Row([]int32{1, 2}, []int32{3, 4}, []int32{5}), Rewards: []float64{3, 2}}
	short := loss.Episode{Row: testmodel.Row([]int32{1, 2}, []int32{3, 6}), Rewards: []float64{1}}
	assert.Equal(t, []float64{0, 3, 2}, long.TokenRewards())
	flat := func(group ...loss.Episode) []float64 { return slices.Concat(loss.GroupAdvantages(group)...) }
	assert.InDeltaSlice(t, []float64{1, 1, 0, -1, -1}, flat(long, short), 1e-3)
	half := math.Sqrt(0.5)
	assert.InDeltaSlice(t, []float64{-half, -half, -half, half, half}, flat(long.Whole(0), short.Whole(1)), 1e-3)
	assert.Equal(t, make([]float64, 5), flat(long.Whole(1), short.Whole(1)), "equal rewards teach nothing")
}
