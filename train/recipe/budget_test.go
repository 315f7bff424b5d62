package recipe

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/solve"
)

// budgetOf leaves 800 seconds for rounds. A problem is guessed to take 2 × 5 × 0.1 seconds.
func budgetOf(t *testing.T, rounds ...roundSpent) *budget {
	spent := spending{Format: budgetFormat, Before: 150, evaluationTimes: evaluationTimes{PerAnswer: 0.1, Validation: 10, Test: 50}, Rounds: rounds}
	return &budget{spending: spent, limit: 1000 * time.Second, path: filepath.Join(t.TempDir(), budgetFile), samples: 5}
}

func TestARoundIsSizedByTheLastOnesSpeedAndTheTimeLeft(t *testing.T) {
	assert.Equal(t, 100, budgetOf(t).plan(100).Problems)
	assert.Equal(t, 380, budgetOf(t, roundSpent{100, 60, 0}).plan(500).Problems, "a quarter of the time less a validation, at half a second each")
	assert.Equal(t, 380, budgetOf(t, roundSpent{100, 90, 30}).plan(500).Problems, "compiling is not repeated")
	assert.Equal(t, steadyProblems, budgetOf(t, roundSpent{50, 110, 0}).plan(500).Problems, "a slow round takes more than its share")
	assert.Equal(t, 200, budgetOf(t, roundSpent{190, 390, 0}).plan(500).Problems, "it takes the rest, which would be too little for another")
	assert.Equal(t, 20, budgetOf(t, roundSpent{190, 390, 0}, roundSpent{175, 360, 0}).plan(500).Problems, "50 seconds are left")
}

func TestAnOfflineRoundGetsATenthOfTheTimeAndDoesNotSizeTheNext(t *testing.T) {
	b := budgetOf(t)
	b.offlineSamples = 5
	assert.Equal(t, 35, b.plan(500).Problems, "80 seconds less a validation, at 4 × 5 × 0.1 each")
	b.Rounds = []roundSpent{{35, 360, 0}}
	assert.Equal(t, steadyProblems, b.plan(500).Problems, "at 10 seconds each, 43 would fit")
}

func TestAnOfflineRoundThatWouldTakeMuchOfTheTimeIsLeftOut(t *testing.T) {
	b := budgetOf(t)
	b.offlineSamples = 40 // 16 problems take 10 + 16 × 4 × 40 × 0.1 = 266 of the 800 seconds
	_, err := b.startRound(500, false)
	require.ErrorIs(t, err, errOfflineTooLong)
	size, err := b.startRound(500, false)
	require.NoError(t, err)
	assert.Equal(t, steadyProblems, size)

	b.next = 0
	b.limit *= 10
	_, err = b.startRound(500, false)
	assert.ErrorIs(t, err, errOfflineTooLong, "a resumed run repeats its rounds")
}

func TestWithNothingTimedARoundIsShortAndItsValidationSizesTheNext(t *testing.T) {
	b := budgetOf(t)
	b.evaluationTimes = evaluationTimes{}
	b.offlineSamples = 5
	size, err := b.startRound(500, false)
	require.NoError(t, err)
	assert.Equal(t, fewestProblems, size)

	require.NoError(t, b.endRound(0, evaluationTimes{PerAnswer: 0.05, Validation: 10, Test: 50}))
	assert.Equal(t, 380, b.plan(500).Problems)
}

func TestAResumedRunRepeatsItsRoundsAndCountsTheirTime(t *testing.T) {
	b := budgetOf(t, roundSpent{190, 390, 0}, roundSpent{95, 400, 0})
	for _, wanted := range []int{190, 95} {
		size, err := b.startRound(500, false)
		require.NoError(t, err)
		assert.Equal(t, wanted, size)
		require.NoError(t, b.endRound(0, evaluationTimes{}))
	}
	_, err := b.startRound(500, false)
	require.ErrorIs(t, err, errOutOfTime)

	b.limit *= 2
	_, err = b.startRound(500, false)
	assert.NoError(t, err, "a larger budget goes on")
}

func measured(stage string, accuracy float64, kept bool) *measurement {
	m := &measurement{Stage: stage, name: stage, Kept: kept}
	m.Validation.Accuracy = solve.Estimate{Value: accuracy}
	return m
}

func TestTheResultIsTheBestKeptModelAndOfEqualsTheLatest(t *testing.T) {
	r := results{Models: []*measurement{measured(baseName, 0.9, true), measured("dpo", 0, true)}}
	_, chosen := r.choose("best")
	assert.Equal(t, choice{baseName, "no trained model did as well on validation"}, chosen)

	r.Models = append(r.Models, measured("level", 0.9, true), measured("worse", 0.8, true), measured("wreck", 0, false))
	_, chosen = r.choose("best")
	assert.Equal(t, "level", chosen.Stage)
	_, chosen = r.choose("last")
	assert.Equal(t, "worse", chosen.Stage)
}
