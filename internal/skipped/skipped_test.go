package skipped_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/skipped"
)

type line int

func (l line) Place() string { return fmt.Sprint("file:", int(l)) }

func (l line) Errorf(format string, args ...any) error {
	return errors.New(l.Place() + ": " + fmt.Sprintf(format, args...))
}

func TestEachReasonIsWarnedOfOnceAndLeavingOutEveryRowFails(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	var rows skipped.Rows
	assert.NoError(t, rows.Report(0))
	rows.Add(line(1), "too long")
	rows.Add(line(2), "empty")
	rows.Add(line(3), "too long")
	assert.ErrorContains(t, rows.Report(3), "file:2: no row is left after leaving out those empty, and those too long")
	assert.Empty(t, log.String())

	assert.NoError(t, rows.Report(4))
	assert.Equal(t, 2, strings.Count(log.String(), "level=WARN"))
	assert.Contains(t, log.String(), "left out 1 of 4 rows empty; the first is file:2")
	assert.Contains(t, log.String(), "left out 2 of 4 rows too long; the first is file:1")
}
