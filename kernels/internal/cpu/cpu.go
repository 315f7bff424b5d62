// Package cpu holds the kernels for x86 processors, in C, and makes them callable from XLA programs.
// Start at panel.h. Each kernel's header states its arrays.
package cpu

/*
#cgo CFLAGS: -O2 -std=gnu11 -Wall -Wno-psabi
#cgo LDFLAGS: -ldl -lm
#include <stdlib.h>
#include "call.h"
*/
import "C"

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	features "golang.org/x/sys/cpu"
)

// Target is the name of the custom call that runs every kernel.
const Target = "fullstep_cpu"

// Kernel is an entry of call.h's list.
type Kernel int

// The kernels.
const (
	Product               Kernel = C.PRODUCT
	Project               Kernel = C.PROJECT
	TreeAttention         Kernel = C.TREE_ATTENTION
	TreeAttentionBackward Kernel = C.TREE_ATTENTION_BACKWARD
	LogProbs              Kernel = C.LOG_PROBS
	DecodeAttention       Kernel = C.DECODE_ATTENTION
	Sample                Kernel = C.SAMPLE
	Convert               Kernel = C.CONVERT
	Pad                   Kernel = C.PAD
	Quantize              Kernel = C.QUANTIZE
	RoundWeights          Kernel = C.ROUND_WEIGHTS
	TakeRows              Kernel = C.TAKE_ROWS
	AddRows               Kernel = C.ADD_ROWS
	SetRows               Kernel = C.SET_ROWS
	SetColumn             Kernel = C.SET_COLUMN
	SetColumns            Kernel = C.SET_COLUMNS
	RMSNorm               Kernel = C.RMS_NORM
	RMSNormBackward       Kernel = C.RMS_NORM_BACKWARD
	Rotate                Kernel = C.ROTATE
	Gate                  Kernel = C.GATED
	GateBackward          Kernel = C.GATED_BACKWARD
	Convolution           Kernel = C.CONVOLUTION
	ConvolutionBackward   Kernel = C.CONVOLUTION_BACKWARD
	TreeDelta             Kernel = C.TREE_DELTA
	TreeDeltaBackward     Kernel = C.TREE_DELTA_BACKWARD
	DeltaStep             Kernel = C.DELTA_STEP
)

// The forms of a matmul [m, n], by its operands' axes.
const (
	MKxNK = C.MK_NK
	MKxKN = C.MK_KN
	KMxKN = C.KM_KN
)

// What Project does to its input first.
const (
	AsGiven = C.AS_GIVEN
	Normed  = C.NORMED
	Gated   = C.GATED_INPUT
)

// WidestPanel is the lanes of a panel with AVX-512. Other panels divide it.
const WidestPanel = 64

// FewTokens is the most tokens for which a matmul takes dot products, and fills no panel.
const FewTokens = C.FEW_TOKENS

// In int16, a row has a scale for each Int16Depth of its elements. A matmul that is shallower than Int16LeastDepth stays in f32.
const (
	Int16Depth      = C.INT16_DEPTH
	Int16LeastDepth = C.INT16_LEAST_DEPTH
)

// Arithmetic is how matmuls multiply.
type Arithmetic int

// Int16 has F32's arrays.
const (
	F32 Arithmetic = iota
	BF16
	Int16
)

// The instruction sets that the kernels are compiled for.
const (
	AVX512 = "avx512"
	AVX2   = "avx2"
)

// InstructionSets lists those that this processor can run in an arithmetic, fastest first.
func InstructionSets(arithmetic Arithmetic) (sets []string) {
	x := &features.X86
	if C.HAS_KERNELS == 0 || !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	multiplies := [...]bool{F32: true, BF16: x.HasAVX512BF16, Int16: x.HasAVX512VNNI}[arithmetic]
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && multiplies {
		sets = append(sets, AVX512)
	}
	return append(sets, AVX2)
}

// UsesVNNI says whether int8 matmuls on AVX-512 use those instructions. Only tests change it.
var UsesVNNI = features.X86.HasAVX512VNNI

// Attributes is the custom call's configuration, in MLIR's syntax.
func Attributes(instructionSet string, arithmetic Arithmetic, kernel Kernel, settings ...float64) string {
	bf16 := arithmetic == BF16
	var variant int
	switch {
	case instructionSet == AVX512 && bf16:
		variant = C.AVX512_BF16
	case instructionSet == AVX512:
		variant = C.AVX512_F32
	case bf16:
		variant = C.AVX2_BF16
	default:
		variant = C.AVX2_F32
	}
	var usesInt16 float64
	if arithmetic == Int16 {
		usesInt16 = 1
	}
	var numbers []string
	for _, number := range append([]float64{float64(variant), float64(kernel), usesInt16}, settings...) {
		numbers = append(numbers, strconv.FormatFloat(number, 'e', 16, 64))
	}
	return "numbers = array<f64: " + strings.Join(numbers, ", ") + ">"
}

// AddTeams changes the number of callers among which the threads are shared.
func AddTeams(count int) { C.add_teams(C.int(count)) }

var registered sync.Map // plugin path → func() error

// Register tells a loaded PJRT plugin about the kernels, once.
func Register(pluginPath string) error {
	once, _ := registered.LoadOrStore(pluginPath, sync.OnceValue(func() error {
		path, target := C.CString(pluginPath), C.CString(Target)
		defer C.free(unsafe.Pointer(path))
		defer C.free(unsafe.Pointer(target))
		if failure := C.register_kernels(path, target); failure != nil {
			return errors.New(C.GoString(failure))
		}
		return nil
	}))
	return once.(func() error)()
}
