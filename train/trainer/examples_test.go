package trainer

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/train/loop"
)

func TestExamplesThatAreNotHeldAreEncodedAgainAlike(t *testing.T) {
	encode := func(record int) (own []encoded, _ error) {
		for nth := range record % 4 {
			rows := data.Example{{IDs: []int32{int32(record), int32(nth)}, Start: 1, Group: fmt.Sprint(record % 7)}}
			own = append(own, encoded{example: loop.NewExample(rows, "")})
		}
		if len(own) == 3 {
			own[1].skipped = "for the test"
		}
		return own, nil
	}
	held, err := encodeAll(t.Context(), 2000, math.MaxInt, encode)
	require.NoError(t, err)
	large, err := encodeAll(t.Context(), 2000, 10_000, encode)
	require.NoError(t, err)

	require.Len(t, held.held, 500*(1+2+2))
	assert.Nil(t, large.held)
	assert.Equal(t, loop.InMemory(held.held).Groups, large.dataset.Groups)
	for i, wanted := range held.held {
		found, err := large.dataset.Example(i)
		require.NoError(t, err)
		require.Equal(t, wanted, found)
	}
}
