package loop

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/tensorboard"
)

func TestAReaderThatHoldsTheEventFileOpenSeesAResumedRun(t *testing.T) {
	step := eventOf(Metrics{"step": 1, "loss": 2})
	for name, c := range map[string]struct {
		tail  []byte
		added int
	}{
		"whole": {nil, len(tensorboard.Restart(time.Now(), 2))},
		"torn":  {step[:15], len(tensorboard.Restart(time.Now(), 0)) + len(step)},
	} {
		resumed := &trainer{dir: t.TempDir(), state: state{Step: 1}}
		before := slices.Concat(tensorboard.Header(), step)
		require.NoError(t, resumed.appendTo(tensorboard.FileName, slices.Concat(before, c.tail)))
		require.NoError(t, resumed.appendTo(metricsFile, []byte(`{"step": 1, "loss": 2}`+"\n")))
		reader, err := os.Open(filepath.Join(resumed.dir, tensorboard.FileName))
		require.NoError(t, err)

		require.NoError(t, resumed.rewindMetrics())
		seen, err := io.ReadAll(reader)
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		require.Len(t, seen, len(before)+c.added, name)
		assert.Equal(t, before, seen[:len(before)], name)
		assert.Equal(t, len(seen), tensorboard.WholeLength(seen), name)
	}
}
