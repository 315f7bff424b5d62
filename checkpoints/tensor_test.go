package checkpoints

import (
	"flag"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

func fromBits(dtype DType, bits int) float64 {
	return Tensor{DType: dtype, Data: little.AppendUint16(nil, uint16(bits))}.Floats()[0]
}

func TestKnownBitPatterns(t *testing.T) {
	for bits, want := range map[int]float64{0x3c00: 1, 0xc100: -2.5, 0x7bff: 65504, 0x0001: 0x1p-24, 0x0400: 0x1p-14, 0xfc00: math.Inf(-1)} {
		assert.Equal(t, want, fromBits(F16, bits))
	}
	for bits, want := range map[int]float64{0x3f80: 1, 0xc020: -2.5, 0x0001: 0x1p-133, 0x7f80: math.Inf(1)} {
		assert.Equal(t, want, fromBits(BF16, bits))
	}
}

func TestEveryHalfwayPointRoundsToEven(t *testing.T) {
	for dtype, infinity := range map[DType]int{F16: 0x7c00, BF16: 0x7f80} {
		var values []float64
		var want []byte
		for bits := range infinity {
			low, high := fromBits(dtype, bits), fromBits(dtype, bits+1)
			if bits+1 == infinity {
				high = 2*low - fromBits(dtype, bits-1)
			}
			middle := (low + high) / 2
			values = append(values, -low, math.Nextafter(middle, low), middle, math.Nextafter(middle, high))
			for _, result := range []int{bits | 0x8000, bits, bits + bits%2, bits + 1} {
				want = little.AppendUint16(want, uint16(result))
			}
		}
		assert.True(t, string(want) == string(FromFloats(dtype, values, len(values)).Data), dtype)
	}
}

func TestTheFastConversionsMatchTheGeneralOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var data []byte
		for _, upper := range rapid.SliceOfN(rapid.Uint32Range(0, 0x7f7f), 1, 50).Draw(t, "upper halves") {
			data = little.AppendUint32(data, upper<<16|rapid.SampledFrom([]uint32{0, 0x7fff, 0x8000, 0x8001, 1 << 31}).Draw(t, "rest"))
		}
		single := Tensor{F32, []int{len(data) / 4}, data}
		half := single.To(BF16)
		require.Equal(t, single.To(F64).To(BF16), half)
		require.Equal(t, half.To(F64).To(F32), half.To(F32))
	})
}

func TestExtremesSurviveNarrowing(t *testing.T) {
	faintNaN := Tensor{F32, nil, little.AppendUint32(nil, 0x7f800001)}
	for _, dtype := range []DType{BF16, F16} {
		assert.True(t, math.IsNaN(faintNaN.To(dtype).Floats()[0]))
		assert.Equal(t, []float64{math.Inf(1), math.Inf(-1), 0}, FromFloats(dtype, []float64{1e300, math.Inf(-1), 1e-300}, 3).Floats())
	}
}

func TestConvertingToTheSameTypeDoesNotCopy(t *testing.T) {
	tensor := FromFloats(F32, []float64{1}, 1)
	assert.Same(t, &tensor.Data[0], &tensor.To(F32).Data[0])
}
