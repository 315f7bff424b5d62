package settings_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/settings"
)

type Schedule struct {
	Steps int `min:"1" max:"9" default:"3"`
}

type options struct {
	Data     string   `required:""`
	TopP     float64  `above:"0" max:"1" default:"0.5"`
	Mode     string   `enum:"fast,slow" default:"fast"`
	Parts    []string `enum:"a,b" default:"a"`
	Schedule Schedule `embed:""`
	Hidden   Schedule `kong:"-"`
	Plugin   any      `kong:"-"`
}

func TestDefaultsComeFromTheTags(t *testing.T) {
	assert.Equal(t, options{TopP: 0.5, Mode: "fast", Parts: []string{"a"}, Schedule: Schedule{Steps: 3}}, settings.Default[options]())
}

func TestCheckHoldsValuesToTheirTagsAndChangesNone(t *testing.T) {
	valid := func() options { return options{Data: "file", TopP: 1, Mode: "slow", Schedule: Schedule{Steps: 1}} }
	checked := valid()
	assert.NoError(t, settings.Check(&checked))
	assert.Equal(t, valid(), checked)

	for want, change := range map[string]func(*options){
		"--data is not set; give it a value":         func(o *options) { o.Data = "" },
		"--top-p is 0; it must be above 0":           func(o *options) { o.TopP = 0 },
		"--top-p is NaN; it must be a finite number": func(o *options) { o.TopP = math.NaN() },
		"--steps is 0; it must be at least 1":        func(o *options) { o.Schedule.Steps = 0 },
		"--steps is 10; it must be at most 9":        func(o *options) { o.Schedule.Steps = 10 },
		`--mode is ""; use one of fast, slow`:        func(o *options) { o.Mode = "" },
		`--parts is "c"; use one of a, b`:            func(o *options) { o.Parts = []string{"a", "c"} },
	} {
		changed := valid()
		change(&changed)
		assert.EqualError(t, settings.Check(&changed), want)
	}
}

func TestFindListsTheChoices(t *testing.T) {
	found, err := settings.Find("size", "2", []int{1, 2}, strconv.Itoa)
	assert.NoError(t, err)
	assert.Equal(t, 2, found)
	_, err = settings.Find("size", "3", []int{1, 2}, strconv.Itoa)
	assert.EqualError(t, err, `--size is "3"; use one of 1, 2`)
}

func TestEachReachesNestedSettingsButNotWhatIsNoFlag(t *testing.T) {
	inner := options{Plugin: new(Schedule)}
	outer := struct {
		Schedule Schedule
		Variant  any
	}{Variant: &inner}
	settings.Each(&outer, func(s *Schedule) { s.Steps++ })
	assert.Equal(t, 1, outer.Schedule.Steps)
	assert.Equal(t, options{Schedule: Schedule{Steps: 1}, Plugin: new(Schedule)}, inner)

	assert.True(t, settings.Settable(&inner))
	assert.True(t, settings.Settable(struct{}{}))
	assert.False(t, settings.Settable(inner))
}
