package progress

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheHandlerPrintsPlainLinesAndMarksWarnings(t *testing.T) {
	fake, out, _ := fakeScreen(false)
	usual := standard
	standard = fake
	defer func() { standard = usual }()

	log := slog.New(Handler{})
	log.Debug("hidden")
	log.Info("done\n")
	log.With("rank", 1).WithGroup("ignored").Warn("only "+GiB(3<<29)+" is free", "step", 2)
	assert.Equal(t, "done\nwarning: only 1.50 GiB is free step=2 rank=1\n", out.String())
}
