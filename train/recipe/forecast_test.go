package recipe

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAForecastInWords(t *testing.T) {
	f := forecast{
		PilotProblems: 16, ValidationProblems: 8, GreedyAccuracy: 0.25, SFT: &pilotSFT{64, 0.5, true}, SampleAccuracy: 0.4,
		Problems: 900, TestProblems: 100, LeastHours: 0.5, MostHours: 1.5,
		Examples: []example{{Question: "1+1?", Answer: "2", Completion: "It is\n3", Reason: "they differ"}},
	}
	f.Advice = f.advice(DefaultRun(), true)
	for _, wanted := range []string{
		"A wrong sample:\n    1+1?\n\n    It is\n    3\n\n  The known answer is \"2\". Marked wrong: they differ.",
		"about 30 minutes, or about 1.5 hours if", "right on 25% of 8", "64 reference solutions it is right on 50%", "40% are right", "Nothing needs changing",
	} {
		assert.Contains(t, f.String(), wanted)
	}

	f.TruncatedShare = 0.5
	f.SampleAccuracy = 0
	f.MostHours = 9
	f.Advice = f.advice(DefaultRun(), true)
	assert.Regexp(t, `(?s)50% of the samples are truncated.*--max-new-tokens from 512.*few right samples.*--time-budget`, f.String())
}
