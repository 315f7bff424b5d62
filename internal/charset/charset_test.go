package charset

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"fullstep/internal/input"
)

func TestUTF8AndMarkedUTF16GiveTheSameText(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	for _, text := range []string{"", "a", strings.Repeat("é🙂 \uFFFD\r\n", 5000)} {
		for _, stored := range encodings {
			content, err := stored.NewEncoder().Bytes([]byte(text))
			require.NoError(t, err)
			decoded, err := Decode("f", content)
			require.NoError(t, err, stored)
			assert.Equal(t, text, string(decoded), stored)
		}
	}
}

func TestOtherBytesAreRefusedAtTheirLine(t *testing.T) {
	for name, c := range map[string]struct{ stored, want string }{
		"Latin-1":              {"a\ncaf\xe9", "f:2: the text is not valid UTF-8"},
		"Latin-1 after a mark": {"\uFEFFa\ncaf\xe9", "f:2: the text is not valid UTF-8"},
		"half a surrogate":     {"\xff\xfe\n\x00\x3d\xd8a\x00", "f:2: the text is not valid UTF-8, nor UTF-16"},
		"an odd last byte":     {"\xfe\xff\x00\n\x00", "f:2: the text is not valid UTF-8, nor UTF-16"},
		"unmarked UTF-16":      {"a\x00b\x00", "f:1: the text has zero bytes"},
		"UTF-32":               {"\xff\xfe\x00\x00a\x00\x00\x00", "f:1: the text has zero bytes"},
	} {
		_, err := Decode("f", []byte(c.stored))
		assert.ErrorContains(t, err, c.want, name)
		assert.True(t, input.IsBad(err), name)
	}
}
