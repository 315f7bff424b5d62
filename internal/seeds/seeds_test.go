package seeds_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/seeds"
)

// The numbers come from the released formulas. If one changes, so do users' results, and resumed work mixes two streams.
func TestSeedsAreTheReleasedOnes(t *testing.T) {
	const mixed = uint64(14815518934105843905) // the first number of PCG(7, 3)
	assert.Equal(t, mixed, seeds.Problem(7, 3))
	assert.Equal(t, mixed, seeds.Step(7, 3))
	assert.Equal(t, mixed, seeds.Round(7, 3))
	assert.Equal(t, uint64(7), seeds.Round(7, 1))
	assert.Equal(t, uint64(14539102334821319739), seeds.Validation(7))              // PCG(7, 2⁶⁴ − 1)
	assert.Equal(t, uint64(18070549801081959087), seeds.Prompt(7, []int32{1, 258})) // PCG(7, FNV-1a of 01 00 00 00 02 01 00 00)
	assert.Equal(t, uint64(0x3_0000_0007), seeds.Node(7, 3))
	assert.Equal(t, uint64(0x3_0007), seeds.Server(7, 3))
	assert.Equal(t, uint64(0xffff_ffff_ffff_fff5), seeds.Baseline(7, 3))
	assert.Equal(t, uint64(23), seeds.Retry(7, 2, 3))
	assert.Equal(t, []int{3, 2, 0, 4, 5, 1}, seeds.Order(7, 6))
}
