// The kernels are written once, and compiled here for one vector width (BITS) and one type of
// operand (BF16, or else float). vector.h hides most of the differences.
#include "call.h"

#if HAS_KERNELS
// The int16 matmul's speed otherwise varies by up to 7% with where its loop happens to start. Cgo does not allow this as a flag.
#ifndef __clang__
#pragma GCC optimize("align-loops=64")
#endif

#include "vector.h"

#include "panel.h"

#include "quantized.h"
#include "widening.h"

#include "int16_round.h"
#include "int8.h"

#include "int16.h"
#include "strassen.h"

#include "product.h"

#include "cache.h"
#include "softmax.h"

#include "decode_attention_row.h"

#include "decode_attention.h"
#include "rowwise.h"

#include "gate.h"
#include "norm.h"

#include "sparse_mix.h"

#include "log_probs.h"
#include "project.h"
#include "sample.h"

#include "tree_path.h"

#include "tree_attention.h"
#include "tree_attention_backward.h"

#include "convolution.h"
#include "delta.h"
#include "delta_tree.h"

kernel_function *const VARIANT[KERNELS] = {
	[PRODUCT] = product,
	[PROJECT] = project,
	[TREE_ATTENTION] = tree_attention,
	[TREE_ATTENTION_BACKWARD] = tree_attention_backward,
	[LOG_PROBS] = log_probs,
	[DECODE_ATTENTION] = decode_attention,
	[SAMPLE] = sample,
	[CONVERT] = convert,
	[PAD] = pad,
	[QUANTIZE] = quantize,
	[ROUND_WEIGHTS] = round_weights,
	[TAKE_ROWS] = take_rows,
	[ADD_ROWS] = add_rows,
	[SET_ROWS] = set_rows,
	[SET_COLUMN] = set_column,
	[SET_COLUMNS] = set_columns,
	[RMS_NORM] = rms_norm,
	[RMS_NORM_BACKWARD] = rms_norm_backward,
	[ROTATE] = rotate,
	[GATED] = gated,
	[GATED_BACKWARD] = gated_backward,
	[CONVOLUTION] = convolution,
	[CONVOLUTION_BACKWARD] = convolution_backward,
	[TREE_DELTA] = tree_delta,
	[TREE_DELTA_BACKWARD] = tree_delta_backward,
	[DELTA_STEP] = delta_step,
};
#endif
