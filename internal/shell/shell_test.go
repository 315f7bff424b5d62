package shell

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsTheWordsBack(t *testing.T) {
	words := []string{"runs/a-1", "", "it's $HOME", "a\n*; `b`", `\"~`}
	printed, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s|' `+Join(words...)).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "|")+"|", string(printed))
	assert.Equal(t, "--out runs/a-1", Join("--out", "runs/a-1"))
}
