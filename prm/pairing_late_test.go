package prm

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestTheLatestPairsAreThoseThatSortingAllPairsGives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a\n", "b"}), 0, 4), 0, 12).Draw(t, "steps")
		quality := rapid.SliceOfN(rapid.IntRange(0, 2), len(steps), len(steps)).Draw(t, "quality")
		most := rapid.IntRange(0, 20).Draw(t, "most")

		var members []int
		var all []Pair
		for better := range steps {
			members = append(members, better)
			for worse := range steps {
				if quality[better] > quality[worse] {
					all = append(all, Pair{better, worse})
				}
			}
		}
		shared := func(p Pair) int { return SharedSteps(steps[p.Chosen], steps[p.Rejected]) }
		slices.SortStableFunc(all, func(a, b Pair) int { return shared(b) - shared(a) })

		found := latestToPart(members, func(i int) []string { return steps[i] }, func(a, b int) int { return cmp.Compare(quality[a], quality[b]) }, most)
		assert.True(t, slices.Equal(all[:min(most, len(all))], found), "%v", found)
	})
}
