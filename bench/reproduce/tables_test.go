package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/disk"
)

func answered(right ...bool) training { return training{Test: marksOf(right)} }

func TestAGainsIntervalHasTheSpreadOfProblemsAndOfSeeds(t *testing.T) {
	before := bySeed{0: answered(false, false, true, true), 2: answered(false, true, false, true), 3: answered(true, true, true, true)}
	after := bySeed{0: answered(true, true, true, true), 1: answered(false, false, false, false), 2: answered(true, true, false, true)}
	mean, radius := gain(after, before) // of seeds 0 and 2
	assert.InDelta(t, 0.375, mean, 1e-12)
	// By problem the gains are 1, 0.5, 0 and 0, of variance 11/48. By seed they are 0.5 and 0.25, of variance 1/32.
	assert.InDelta(t, math.Sqrt(1.96*1.96*11/48/4+12.706*12.706/32/2), radius, 1e-12)
}

func TestTheCommittedTablesAreThoseOfTheirResults(t *testing.T) {
	paths, err := filepath.Glob("../results/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		var r results
		require.NoError(t, disk.ReadJSON(path, &r))
		name := strings.TrimSuffix(path, ".json")
		committed, err := os.ReadFile(name + ".md")
		require.NoError(t, err)
		assert.Equal(t, string(committed), r.tables(scales[filepath.Base(name)]))
	}
}

func TestAnArmIsComparedWithItsControlAndTheSFTModel(t *testing.T) {
	r := results{
		SFT:       bySeed{0: answered(false, false, false, false)},
		Trainings: map[string]bySeed{"tested": {0: answered(true, true, true, true)}, "control": {0: answered(true, true, true, false)}},
	}
	// The gains on the control are 0, 0, 0 and 1, of standard error 0.25.
	assert.Equal(t, []any{"control", "+25.0 ± 49.0"}, r.trainingRow(arm{name: "tested", control: "control"})[5:7])
	assert.Equal(t, []any{"+100.0 ± 0.0", "not run", ""}, r.trainingRow(arm{name: "tested", control: "not run"})[4:7])
}
