package placeholder_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/placeholder"
)

func TestATextThatSpellsAPlaceholderStaysText(t *testing.T) {
	assert.Equal(t, "{b}, {a}, {b}, {c}", placeholder.Fill("{a}, {b}, {a}, {c}", "{a}", "{b}", "{b}", "{a}"))
}

func TestAMissingPlaceholderIsNamed(t *testing.T) {
	assert.NoError(t, placeholder.Require("--prompt", "{b}{a}", "{a}", "{b}"))
	assert.EqualError(t, placeholder.Require("--prompt", "{a}", "{a}", "{b}"), "--prompt lacks {b}; it needs each of {a}, {b}")
}
