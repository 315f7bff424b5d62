package compat

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The commands read each kind of reward model, an index, trajectories, value trees and a trained adapter.
func TestStoredFilesGiveTheRecordedOutputs(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, file := range unpack(t, release).glob("outputs/*.args") {
			name := strings.TrimSuffix(file, ".args")
			t.Run(path.Base(name), func(t *testing.T) {
				t.Parallel()
				w := unpack(t, release)
				trace, err := os.ReadFile(w.path(name + ".trace")) // which has a pairwise model's probabilities
				hasTrace := err == nil
				require.NoError(t, os.RemoveAll(w.path(name+".trace")))

				stdout, _ := w.succeed(w.command(name)...)
				assertSameRows(t, w.read(name+".stdout"), stdout)
				if hasTrace {
					assertSameRows(t, string(trace), w.read(name+".trace"))
				}
			})
		}
	})
}

// assertSameRows compares two streams of JSON values. Numbers may differ by rounding, and objects may gain keys.
func assertSameRows(t *testing.T, released, current string) {
	t.Helper()
	rows := decodeAll(t, released)
	require.NotEmpty(t, rows)
	assertSameValue(t, "rows", rows, decodeAll(t, current))
}

func decodeAll(t *testing.T, text string) (values []any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	for decoder.More() {
		var value any
		require.NoError(t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}

func assertSameValue(t *testing.T, place string, released, current any) {
	t.Helper()
	require.IsType(t, released, current, place)
	switch released := released.(type) {
	case map[string]any:
		for key, value := range released {
			if key != "notes" { // prose
				assertSameValue(t, place+"."+key, value, current.(map[string]any)[key])
			}
		}
	case []any:
		require.Len(t, current, len(released), place)
		for i, value := range released {
			assertSameValue(t, fmt.Sprintf("%s[%d]", place, i), value, current.([]any)[i])
		}
	case float64:
		const tolerance = 1e-3
		assert.InDelta(t, released, current, tolerance*max(1, math.Abs(released)), place)
	default:
		assert.Equal(t, released, current, place)
	}
}
