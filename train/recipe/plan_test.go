package recipe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheTimeLeftFollowsTheStagesThatWereTimed(t *testing.T) {
	var clock time.Time
	pl := &plan{current: -1, mayEnd: true, timed: map[string]throughput{}, now: func() time.Time { return clock }}
	pl.add(1, plannedStage{name: "base", work: 1}, plannedStage{name: "sft", work: 1}, plannedStage{name: "dpo", work: 2})
	for round := 2; round <= 4; round++ {
		pl.add(round, plannedStage{name: "rft", work: 4})
	}
	pl.add(1, plannedStage{name: "final", work: 1})
	after := func(minutes time.Duration, round int, name string, resumed bool) string {
		clock = clock.Add(minutes * time.Minute)
		pl.enter(round, name, resumed)
		return pl.timeLeft()
	}

	assert.Empty(t, after(0, 1, "base", true))
	assert.Empty(t, after(0, 1, "sft", false), "a stage that an earlier call did is not timed")
	assert.Contains(t, after(2, 1, "dpo", false), "about 30 minutes left in all, or less", "15 units of work at 2 minutes")
	assert.Contains(t, after(1, 1, "dpo-retry-1", false), "about 29 minutes")
	assert.Contains(t, after(3, 2, "rft", false), "about 26 minutes")
	assert.Contains(t, after(2, 3, "rft", false), "about 5 minutes", "two rounds like the last, and a unit at 8/7 minutes")
	after(2, 4, "rft", false)
	after(2, 5, "rft", false)
	assert.Equal(t, 5, pl.stages[pl.current].round, "a round past the planned ones is a stage too")
	assert.Equal(t, "under a minute left in all", after(0, 1, "final", false))
	assert.Contains(t, pl.String(), "4. rft")
	assert.Contains(t, pl.String(), "5. final")
}
