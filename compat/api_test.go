package compat

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A release's api package, which scripts/pinapi wrote, uses every name that it exported.
func TestProgramsWrittenAgainstAReleaseStillCompile(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		const allErrors = "-gcflags=-e"
		output, err := exec.CommandContext(t.Context(), "go", "build", allErrors, "./"+filepath.Join(release, "api")).CombinedOutput()
		assert.NoError(t, err, "the exported API has changed:\n%s", output)
	})
}
