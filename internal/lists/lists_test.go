package lists_test

import (
	"math/rand"
	"slices"
	"strconv"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/lists"
)

func TestGroupsAndPartsKeepTheirOrder(t *testing.T) {
	words := []string{"b1", "a1", "b2", "c1", "a2"}
	assert.Equal(t, [][]string{{"b1", "b2"}, {"a1", "a2"}, {"c1"}}, lists.GroupBy(words, func(w string) string { return w[:1] }))
	firsts, others := lists.Partition(words, func(w string) bool { return w[1] == '1' })
	assert.Equal(t, []string{"b1", "a1", "c1"}, firsts)
	assert.Equal(t, []string{"b2", "a2"}, others)
}

func TestMappingNothingGivesNilAndMapErrStopsAtAFailure(t *testing.T) {
	assert.Nil(t, lists.Map([]int{}, strconv.Itoa), "callers test for nil")
	numbers, err := lists.MapErr([]string{"1", "x", "y"}, strconv.Atoi)
	assert.ErrorContains(t, err, `"x"`)
	assert.Nil(t, numbers)
}

func TestSplitGivesNearlyEqualPartsThatRejoin(t *testing.T) {
	property := func(all []int, limit uint8) bool {
		most := 1 + int(limit%64)
		parts := lists.Split(all, most)
		uneven := slices.ContainsFunc(parts, func(part []int) bool {
			least := len(all) / len(parts)
			return len(part) != least && len(part) != least+1
		})
		return !uneven && len(parts) == min(most, len(all)) && slices.Equal(all, slices.Concat(parts...))
	}
	assert.NoError(t, quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1))}))
}
