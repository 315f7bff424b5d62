package gguf

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileByHand(t *testing.T) {
	var header Header
	header.Int("n", 7)
	header.Texts("w", []string{"ab"})
	row := make([]float32, 32)
	row[0] = -63.5
	row[1] = 1.2
	values := func(all ...float32) func() ([]float32, error) {
		return func() ([]float32, error) { return all, nil }
	}
	var file bytes.Buffer
	require.NoError(t, Write(&file, &header, []Tensor{{"q", []int{1, 32}, Q8, values(row...)}, {"h", []int{1}, F16, values(-2)}}))

	const zeros = "\x00\x00\x00\x00\x00\x00\x00"
	start := "GGUF\x03\x00\x00\x00" + "\x02" + zeros + "\x02" + zeros +
		"\x01" + zeros + "n" + "\x04\x00\x00\x00" + "\x07\x00\x00\x00" +
		"\x01" + zeros + "w" + "\x09\x00\x00\x00" + "\x08\x00\x00\x00" + "\x01" + zeros + "\x02" + zeros + "ab" +
		"\x01" + zeros + "q" + "\x02\x00\x00\x00" + "\x20" + zeros + "\x01" + zeros + "\x08\x00\x00\x00" + "\x00" + zeros +
		"\x01" + zeros + "h" + "\x01\x00\x00\x00" + "\x01" + zeros + "\x01\x00\x00\x00" + "\x40" + zeros
	filled := func(text string, size int) []byte { return append([]byte(text), make([]byte, size-len(text))...) }
	quantized := "\x00\x38" + "\x81\x02" // a scale of 0.5, and the levels −127 and 2
	assert.Equal(t, slices.Concat(filled(start, 160), filled(quantized, 64), filled("\x00\xc0", 32)), file.Bytes())

	Q8.Round(row)
	assert.Equal(t, []float32{-63.5, 1, 0}, row[:3])
}

func TestOnlyWholeBlocksAreQuantized(t *testing.T) {
	assert.Equal(t, []Type{F32, F16, Q8}, []Type{Q8.For([]int{64}), Q8.For([]int{64, 24}), Q8.For([]int{3, 64})})
}
