package kernels

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"fullstep/device"
	"fullstep/kernels/internal/cpu"
)

// Quantizer is a quantization format for a frozen matrix [out, in], which [Product] takes in its place.
//
// Each block of 64 weights in a row is a float32 scale and then their codes, all in 32-bit words:
// [out, in/64, 1 + n]. Weight e has the code in word e mod n, counted from the low bits, so that
// neighbouring lanes of a vector read neighbouring words.
type Quantizer string

// A weight is its block's scale times its code's level.
const (
	Unquantized Quantizer = ""
	Int8        Quantizer = "int8" // the levels are -127 to 127
	NF4         Quantizer = "nf4"  // 16 quantiles of the normal distribution, from QLoRA (arXiv 2305.14314)
)

// Block is how many weights share a scale. A row must be whole blocks.
const Block = 64

var nf4Levels = []float64{-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
	-0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224, 0.44070982933044434,
	0.5626170039176941, 0.7229568362236023, 1}

func (q Quantizer) bits() int {
	if q == NF4 {
		return 4
	}
	return 8
}

// BytesPerWeight counts the scales too.
func (q Quantizer) BytesPerWeight() float64 { return float64(q.bits())/8 + 4.0/Block }

func isQuantized(matrix *Node) bool { return matrix.DType() == dtypes.Int32 }

func isInt8(matrix *Node) bool { return isQuantized(matrix) && matrix.Shape().Dim(2) == 1+Block/4 }

// Quantize gives each weight the nearest level, with the largest of its block at the outermost one.
func (q Quantizer) Quantize(matrix *Node) *Node {
	rows := matrix.Shape().Dim(0)
	words := Block * q.bits() / 32
	if d := device.Of(matrix); q == Int8 && onCPU(matrix, rowwiseName) && matrix.DType() == d.Operand() {
		return cpuRowwise(cpu.Quantize, shapes.Make(dtypes.Int32, rows, matrix.Shape().Dim(1)/Block, 1+words), nil, matrix)
	}
	blocks := Reshape(ConvertDType(matrix, dtypes.Float32), rows, -1, Block)
	scales := ReduceAndKeep(Abs(blocks), ReduceMax, 2)
	if q == Int8 {
		scales = DivScalar(scales, 127)
	}
	divisors := Where(Equal(scales, ZerosLike(scales)), OnesLike(scales), scales)
	packed := Zeros(matrix.Graph(), shapes.Make(dtypes.Int32, rows, blocks.Shape().Dim(1), words))
	for i, weights := range Split(blocks, 2, Block/words) {
		packed = BitwiseOr(packed, BitwiseShiftLeftScalar(q.nearest(Div(weights, divisors)), i*q.bits()))
	}
	return Concatenate([]*Node{Bitcast(scales, dtypes.Int32), packed}, 2)
}

// QuantizeFor rounds x [t, in] to int8, if a CPU's kernel can then multiply it by the weights in integers.
// That is faster, and adds an error like that of the weights' own rounding. Otherwise it returns x.
func QuantizeFor(x, weights *Node) *Node {
	if isInt8(weights) && onCPU(x, matmulName) {
		return Int8.Quantize(x)
	}
	return x
}

func (q Quantizer) nearest(x *Node) *Node {
	if q == Int8 {
		return BitwiseAnd(ConvertDType(Round(x), dtypes.Int32), Scalar(x.Graph(), dtypes.Int32, 0xff))
	}
	code := ZerosLike(ConvertDType(x, dtypes.Int32))
	for i, level := range nf4Levels[1:] {
		code = Add(code, ConvertDType(GreaterThan(x, Scalar(x.Graph(), x.DType(), (nf4Levels[i]+level)/2)), dtypes.Int32))
	}
	return code
}

// dequantize converts a quantized matrix to the matmul operand type. It returns any other matrix as it is.
//
// XLA would dequantize all of a program's matrices at its start, which would undo the saving. To make it wait,
// the scales get a zero added that is computed from the matmul's other operand, unless that is nil.
func dequantize(matrix, operand *Node) *Node {
	if !isQuantized(matrix) {
		return matrix
	}
	g := matrix.Graph()
	size := matrix.Shape().Dimensions
	words := size[2] - 1
	bits := 32 * words / Block
	spread := shapes.Make(dtypes.Int32, size[0], size[1], Block/words, words)
	packed := BroadcastToShape(InsertAxes(Slice(matrix, AxisRange(), AxisRange(), AxisRangeToEnd(1)), 2), spread)
	topmost := BitwiseShiftLeft(packed, AddScalar(MulScalar(Iota(g, spread, 2), -bits), 32-bits))
	levels := ConvertDType(BitwiseShiftRightArithmeticScalar(topmost, 32-bits), dtypes.Float32)
	if bits == NF4.bits() {
		levels = Gather(ConstAsDType(g, dtypes.Float32, nf4Levels), InsertAxes(BitwiseShiftRightLogicalScalar(topmost, 32-bits), -1))
	}
	scales := Bitcast(Slice(matrix, AxisRange(), AxisRange(), AxisRange(0, 1)), dtypes.Float32)
	if operand != nil {
		first := Reshape(Slice(operand, AxisElem(0), AxisElem(0)))
		scales = Add(scales, MinScalar(ConvertDType(GreaterThan(first, ZerosLike(first)), dtypes.Float32), 0))
	}
	return device.Narrow(Reshape(Mul(levels, InsertAxes(scales, -1)), size[0], -1))
}
