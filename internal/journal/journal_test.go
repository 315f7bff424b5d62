package journal

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALaterRunFindsEveryWholeResult(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pieces", "journal")
	run := func(work func(*Journal[int])) {
		require.NoError(t, Keep[int](t.Context(), path, func() {}, func(ctx context.Context) error {
			work(Of[int](ctx))
			return nil
		}))
	}
	run(func(j *Journal[int]) {
		j.Add("whole", 1)
		j.Add("changed", 2)
		j.Add("torn", 3)
	})
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	damaged := strings.Replace(string(text[:len(text)-3]), `"result":2`, `"result":7`, 1)
	require.NoError(t, os.WriteFile(path, []byte(damaged), 0o644))

	run(func(j *Journal[int]) { j.Add("later", 4) })
	run(func(j *Journal[int]) { assert.Equal(t, map[string]int{"whole": 1, "later": 4}, j.earlier) })
}

func TestAResultIsFoundOnlyInItsOwnScope(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	inScope := func(work func(*Journal[int]), inputs ...any) {
		require.NoError(t, Keep[int](t.Context(), path, func() {}, func(ctx context.Context) error {
			work(Of[int](Scoped[int](ctx, inputs...)))
			return nil
		}))
	}
	isFound := func(inputs ...any) (found bool) {
		inScope(func(j *Journal[int]) { _, found = j.Find("key") }, inputs...)
		return found
	}
	assert.False(t, isFound("model", []string{"a b"}))
	assert.NoFileExists(t, path)

	inScope(func(j *Journal[int]) { j.Add("key", 1) }, "model", []string{"a b"})
	assert.True(t, isFound("model", []string{"a b"}))
	assert.False(t, isFound("other model", []string{"a b"}))
	assert.False(t, isFound("model", []string{"a", "b"}))
}
