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
	spent := spending{Format: budgetFormat, Before: 150, PerAnswer: 0.1, Validation: 10, Test: 50, Rounds: rounds}
	return &budget{spending: spent, limit: 1000 * time.Second, path: filepath.Join(t.TempDir(), budgetFile), samples: 5}
}

func TestARoundIsSizedByTheLastOnesSpeedAndTheTimeLeft(t *testing.T) {
	assert.Equal(t, 190, budgetOf(t).plan(500).Problems, "a quarter of the time, less a validation")
	assert.Equal(t, 100, budgetOf(t).plan(100).Problems)
	assert.Equal(t, 95, budgetOf(t, roundSpent{190, 390, 0}).plan(500).Problems, "a problem took 2 seconds")
	assert.Equal(t, 190, budgetOf(t, roundSpent{190, 390, 190}).plan(500).Problems, "half of that was compiling")
	assert.Equal(t, fewestProblems, budgetOf(t, roundSpent{10, 210, 0}).plan(500).Problems, "a slow round may take more than its share")
	assert.Equal(t, 20, budgetOf(t, roundSpent{190, 390, 0}, roundSpent{175, 360, 0}).plan(500).Problems, "50 seconds are left")
}

func TestAResumedRunRepeatsItsRoundsAndCountsTheirTime(t *testing.T) {
	b := budgetOf(t, roundSpent{190, 390, 0}, roundSpent{95, 400, 0})
	for _, wanted := range []int{190, 95} {
		size, err := b.startRound(500)
		require.NoError(t, err)
		assert.Equal(t, wanted, size)
		require.NoError(t, b.endRound(0))
	}
	_, err := b.startRound(500)
	require.ErrorIs(t, err, errOutOfTime)

	b.limit *= 2
	_, err = b.startRound(500)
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
