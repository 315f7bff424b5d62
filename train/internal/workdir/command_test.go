package workdir

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACommandLineHasWhatDiffersFromTheDefaults(t *testing.T) {
	flags := struct {
		System, Unset string
		Samples       int     `default:"8"`
		Beta          float64 `default:"0.04"`
		Rank, NoRank  *int
		Shuffle       bool `default:"true" negatable:""`
		Paper, Dry    bool
		Stop          []string
		Budget        time.Duration
	}{System: "it's", Samples: 8, Rank: new(0), Paper: true, Stop: []string{"a", "b"}, Budget: time.Minute}
	assert.Equal(t, `fullstep run --system 'it'\''s' --beta 0 --rank 0 --no-shuffle --paper --stop a --stop b --budget 1m0s`, CommandLine("run", &flags))
}
