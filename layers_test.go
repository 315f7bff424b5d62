package fullstep

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A package imports only from its own folder and from those before it.
var layers = []string{"internal", "data", "grade", "checkpoints", "device", "kernels", "loss", "model", "search", "rag", "prm", "report", "train", "examples", "bench", "scripts", "compat"}

func TestImportsFollowTheLayers(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	require.NoError(t, err)
	layerOf := func(path string) int { return slices.Index(layers, strings.Split(path, "/")[1]) }
	checked := 0
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		if paths[0] == "fullstep" || paths[0] == "fullstep/internal/testmodel" { // only tests import that
			continue
		}
		require.NotEqual(t, -1, layerOf(paths[0]), "%s has no layer", paths[0])
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "fullstep/") {
				checked++
				assert.LessOrEqual(t, layerOf(imported), layerOf(paths[0]), "%s imports %s", paths[0], imported)
			}
		}
	}
	assert.Greater(t, checked, 50)
}
