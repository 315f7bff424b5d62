package checkpoints

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckpointsAreOrderedByNumberAndPrunedOldestFirst(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"checkpoint-9/a", "checkpoint-10/a", "checkpoint-100/a", "checkpoint-07/a", "checkpoint-best/a", "checkpoint-5", "3/a"} {
		put(t, filepath.Join(dir, name), "")
	}
	steps, err := Steps(dir)
	require.NoError(t, err)
	assert.Equal(t, []int{100, 10, 9}, steps)
	require.NoError(t, Prune(dir, 2))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 6)
	assert.NoDirExists(t, StepDir(dir, 9))

	steps, err = Steps(filepath.Join(dir, "missing"))
	require.NoError(t, err)
	assert.Empty(t, steps)
}
