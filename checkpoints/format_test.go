package checkpoints_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/checkpoints"
	"fullstep/internal/input"
)

func TestEveryFormatUpToTheNewestIsAccepted(t *testing.T) {
	assert.NoError(t, checkpoints.CheckFormat("file", 1, 2))
	assert.NoError(t, checkpoints.CheckFormat("file", 2, 2))

	later := checkpoints.CheckFormat("file", 3, 2)
	assert.ErrorIs(t, later, checkpoints.ErrLaterFormat)
	assert.ErrorContains(t, later, "file has format 3")
	assert.True(t, input.IsBad(later))

	missing := checkpoints.CheckFormat("file", 0, 2)
	assert.ErrorContains(t, missing, `file has no "format"`)
	assert.NotErrorIs(t, missing, checkpoints.ErrLaterFormat)
}
