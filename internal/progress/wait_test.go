package progress

import (
	"bytes"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAWaitSpeaksOnlyWhileNothingHappens(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(*testing.T) {
		waiting := Wait("a reply")
		time.Sleep(patience - time.Second)
		waiting.Restart()
		time.Sleep(2*patience + time.Second)
		waiting.Done()
		time.Sleep(2 * patience)
	})
	assert.Regexp(t, `^.*still waiting for a reply, after 30s"\n.*after 1m0s"\n$`, log.String())
}
