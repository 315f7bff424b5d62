package disk_test

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/disk"
)

// countTo counts in state's first element, and fails once it has changed that to failAt.
func countTo(path string, state []int, end, failAt int) (count, rounds int, err error) {
	err = disk.InRounds(path, &state, func() (bool, error) {
		if state[0] == end {
			return false, nil
		}
		rounds++
		state[0]++
		if state[0] == failAt {
			return true, io.ErrUnexpectedEOF
		}
		return true, nil
	})
	return state[0], rounds, err
}

func TestAnInterruptionCostsOneRound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	_, _, err := countTo(path, []int{0}, 5, 3)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	count, rounds, err := countTo(path, []int{0}, 5, -1)
	require.NoError(t, err)
	assert.Equal(t, 5, count)
	assert.Equal(t, 3, rounds, "the third is done again")

	for _, path := range []string{path, ""} {
		_, rounds, err = countTo(path, []int{0, 0}, 5, -1)
		require.NoError(t, err)
		assert.Equal(t, 5, rounds, "state of another size, or none, starts afresh")
	}
}
