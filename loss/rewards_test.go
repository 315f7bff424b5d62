package loss_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/data"
	"fullstep/loss"
)

var threeSteps = data.Sequence{IDs: make([]int32, 6), Start: 2, StepEnds: []int{3, 5, 6}}

func TestEachRewardShapeByHand(t *testing.T) {
	scores := []float64{0.75, 0.25, 0.5}
	// The rewards of the four tokens, with a bonus of 2.
	for shape, want := range map[loss.RewardShape]struct{ answered, unanswered, unread []float64 }{
		loss.LastScore:   {[]float64{0, 0, 0, 2.5}, []float64{0, 0, 0, 2}, []float64{0, 0, 0, 2}},
		loss.LowestScore: {[]float64{0, 0, 0, 2.25}, []float64{0, 0, 0, 2}, []float64{0, 0, 0, 2}},
		loss.StepScores:  {[]float64{0.75, 0, 0.25, 2.5}, []float64{0, 0, 0, 2}, []float64{0, 0, 0, 2}},
		loss.ScoreDrops:  {[]float64{-0.25, 0, -0.5, 2}, []float64{-0.25, 0, -0.5, 1.75}, []float64{-1, 0, 0, 2}},
	} {
		assert.Equal(t, want.answered, shape.Episode(threeSteps, scores, true, 2).TokenRewards(), shape)
		assert.Equal(t, want.unanswered, shape.Episode(threeSteps, scores, false, 2).TokenRewards(), shape)
		assert.Equal(t, want.unread, shape.Episode(threeSteps, nil, true, 2).TokenRewards(), shape)
	}
	assert.Equal(t, []float64{0.75, 0.25, 0.5}, scores, "the caller's scores are left alone")
}

func TestTheKLPenaltyByHand(t *testing.T) {
	rewards := []float64{0, 0, 1}
	logProbs := []float64{-1, -3, -2}
	assert.Equal(t, 2-1+0.5, loss.PenalizeKL(rewards, logProbs, []float64{-3, -2, -2.5}, 0.5))
	assert.Equal(t, []float64{-1, 0.5, 0.75}, rewards)
	assert.Zero(t, loss.PenalizeKL(rewards, logProbs, nil, 0.5))
	assert.Equal(t, []float64{-1, 0.5, 0.75}, rewards)
}

func TestAnEmptyListOfScoresCountsAsNone(t *testing.T) {
	assert.Equal(t, []float64{0, 0, 0, 2}, loss.LastScore.Episode(threeSteps, []float64{}, true, 2).TokenRewards())
}
