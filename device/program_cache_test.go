package device

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTrimmingKeepsTheProgramsThatWereUsedLast(t *testing.T) {
	root := t.TempDir()
	own := &programCache{dir: filepath.Join(root, "own")}
	other := &programCache{dir: filepath.Join(root, "other")}
	save := func(cache *programCache, text string, daysAgo int) string {
		path := cache.path([]byte(text), 1)
		require.NoError(t, cache.write(path, make([]byte, 1000)))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -daysAgo)))
		return path
	}
	usedAgain := save(own, "a", 4)
	ofAnotherCompiler := save(other, "b", 3)
	old := save(own, "c", 2)
	recent := save(own, "d", 1)
	_, whole := own.read(usedAgain)
	require.True(t, whole)

	own.trim(2500)

	assert.FileExists(t, usedAgain)
	assert.FileExists(t, recent)
	assert.NoFileExists(t, old)
	assert.NoFileExists(t, ofAnotherCompiler)
}
