package table

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/charset"
)

func open(content string) (*Reader, error) {
	isQuestion := func(cell string) bool { return cell == "question" }
	text := bufio.NewReaderSize(strings.NewReader(content), HeadSize)
	return NewReader(text, Vocabulary{Known: isQuestion, StandsAlone: isQuestion})
}

func TestTheHeaderIsFoundBelowATitleAndShortRowsArePadded(t *testing.T) {
	reader, err := open("My \"sums\", 2024\n\nquestion; note \n;\n\"a;\nb\"\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"question", "note"}, reader.Names)
	assert.Equal(t, ';', reader.Separator)
	assert.Equal(t, 3, reader.HeaderLine)
	assert.True(t, reader.HasTitle)

	cells, line, err := reader.Read()
	require.NoError(t, err)
	assert.Equal(t, []string{"a;\nb", ""}, cells)
	assert.Equal(t, 5, line)
	_, _, err = reader.Read()
	assert.ErrorIs(t, err, io.EOF)
}

func TestUTF16WithoutAMarkIsRefused(t *testing.T) {
	for _, content := range []string{"\"\x00a\x00\"\x00\n\x00", "\x00a\x00\n", "\n\x00a\x00"} {
		_, err := open(content)
		assert.ErrorIs(t, err, charset.ErrZeroBytes)
	}
}
