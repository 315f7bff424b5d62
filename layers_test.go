package fullstep

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A package imports only from its own layer and from those before it.
var layers = []string{
	"internal", "data", "grade", "checkpoints", "device", "kernels", "loss", "model", "policy", "search", "rag", "prm", "solve", "report",
	"train/loop", "train/internal/workdir", "train/trainer", "train/rl", "train/internal/stage", "train/internal/diag", "train/recipe", "train/cli",
	"train", "examples", "bench", "scripts", "compat",
}

// Only tests import these, so they may use any layer.
var testHelpers = []string{"fullstep/internal/testmodel", "fullstep/internal/testpolicy"}

// layerOf is -1 for a package without one. "train" stands for the command alone, so a new package under it needs an entry.
func layerOf(importPath string) int {
	path := strings.TrimPrefix(importPath, "fullstep/")
	return slices.IndexFunc(layers, func(layer string) bool {
		return path == layer || layer != "train" && strings.HasPrefix(path, layer+"/")
	})
}

func TestImportsFollowTheLayers(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		if paths[0] == "fullstep" || slices.Contains(testHelpers, paths[0]) {
			continue
		}
		require.NotEqual(t, -1, layerOf(paths[0]), "%s has no layer", paths[0])
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "fullstep/") {
				checked++
				assert.NotContains(t, testHelpers, imported, "%s is no test", paths[0])
				assert.LessOrEqual(t, layerOf(imported), layerOf(paths[0]), "%s imports %s", paths[0], imported)
			}
		}
	}
	assert.Greater(t, checked, 50)
}
