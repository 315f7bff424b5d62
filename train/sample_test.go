package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAdaptiveSamplingGivesAllSamplesOnlyToProblemsWithBothOutcomes(t *testing.T) {
	t.Parallel()
	flags := []any{"sample --dtype f32 --limit 16 --samples 6 --model", tinyModel(t), "--data", sumProblems(t), shortCompletions}
	var wanted []string
	for group := range slices.Chunk(lines(stdoutOf(t, flags)), 6) {
		correct := strings.Count(strings.Join(group[:2], ""), `"correct":true`)
		if correct != 1 {
			group = group[:2]
		}
		wanted = append(wanted, group...)
	}
	require.Greater(t, len(wanted), 32)
	require.Less(t, len(wanted), 96)
	assert.Equal(t, wanted, lines(stdoutOf(t, flags, "--first-samples 2")))
}
