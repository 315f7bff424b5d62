package prm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/lists"
)

// rowsOf reads JSON lines from a file, so that each row has a place.
func rowsOf(t *testing.T, lines ...string) []data.Row {
	path := filepath.Join(t.TempDir(), "rows.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
	rows, err := data.ReadRows(path, 0)
	require.NoError(t, err)
	return rows
}

func samplesOf(t *testing.T, parse func(data.Row) (data.Sample, error), lines ...string) []data.Sample {
	samples, err := lists.MapErr(rowsOf(t, lines...), parse)
	require.NoError(t, err)
	return samples
}

// columns gives one column of all the rows.
func columns[T any](t *testing.T, rows []data.Row, name string) []T {
	t.Helper()
	values := make([]T, len(rows))
	for i, row := range rows {
		require.NoError(t, row.Get(name, &values[i]))
	}
	return values
}
