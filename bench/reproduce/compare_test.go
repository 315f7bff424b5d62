package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASeedGoesOnOnlyFromTheSFTModelThatBeganIt(t *testing.T) {
	s := scale{seeds: 3, arms: []arm{{name: "first"}, {name: "second"}}}
	solving := func(count int) training {
		return answered(append(slices.Repeat([]bool{true}, count), make([]bool, 100-count)...)...)
	}
	first, rounded, other := solving(50), solving(48), solving(54)
	tuned := results{SFT: bySeed{0: first, 1: first}, Trainings: map[string]bySeed{"first": {0: {}, 1: {}}, "second": {0: {}}}}
	untuned := results{SFT: bySeed{0: first}, Trainings: map[string]bySeed{"first": {0: {}}}}
	for name, c := range map[string]struct {
		results   results
		start     training
		own, left []int
	}{
		"nothing is begun":                   {results{}, other, []int{0, 1, 2}, nil},
		"the same SFT model":                 {tuned, first, []int{0, 1, 2}, nil},
		"rounding bars only the first seed":  {tuned, rounded, []int{1, 2}, nil},
		"another takes a seed not yet begun": {tuned, other, []int{2}, []int{1}},
		"but not before every rate is known": {untuned, other, nil, []int{0, 1, 2}},
	} {
		own, left := c.results.seedsFor(c.start, s)
		assert.Equal(t, c.own, own, name)
		assert.Equal(t, c.left, left, name)
	}
}
