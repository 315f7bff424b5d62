// What a kernel sees of XLA: its arrays, its settings, and a way to use every core.
#pragma once
#include <stddef.h>
#include <stdint.h>

// Older compilers lack the bf16 intrinsics. They, and other processors, get XLA's own code.
#if defined(__x86_64__) && (__clang_major__ >= 9 || __GNUC__ >= 10)
#define HAS_KERNELS 1
#else
#define HAS_KERNELS 0
#endif

#define FEW_TOKENS 4
#define INT16_DEPTH 1024 // the most that is summed at one scale
#define INT16_LEAST_DEPTH 64

enum variant { AVX512_BF16, AVX512_F32, AVX2_BF16, AVX2_F32, VARIANTS };
enum kernel { PRODUCT, PROJECT, TREE_ATTENTION, TREE_ATTENTION_BACKWARD, LOG_PROBS, DECODE_ATTENTION, SAMPLE,
	CONVERT, PAD, QUANTIZE, ROUND_WEIGHTS, TAKE_ROWS, ADD_ROWS, SET_ROWS, SET_COLUMN, SET_COLUMNS,
	RMS_NORM, RMS_NORM_BACKWARD, ROTATE, GATED, GATED_BACKWARD,
	CONVOLUTION, CONVOLUTION_BACKWARD, TREE_DELTA, TREE_DELTA_BACKWARD, DELTA_STEP, KERNELS };
enum product_form { MK_NK, MK_KN, KM_KN };
enum prologue { AS_GIVEN, NORMED, GATED_INPUT };

enum { XLA_U32 = 8, XLA_F16 = 10, XLA_BF16 = 16 }; // some of an array's dtypes

// The layout of XLA_FFI_Buffer. Data is dense and row-major.
struct array {
	size_t struct_size;
	void *extension;
	int dtype;
	void *data;
	int64_t rank;
	const int64_t *size;
};

struct call {
	const struct array *const *in, *const *out;
	int64_t inputs, outputs;
	const double *settings;
	int int16; // whether f32 matmuls with weights run in 16-bit integers
	int64_t threads;
	int out_of_memory;
	const void *frame;
};

typedef void kernel_function(struct call *);
typedef void task_function(const struct call *, const void *plan, int64_t task, char *scratch);

// Runs tasks [0, count) on XLA's threads and waits for them. A thread has scratch_bytes of its own, which it keeps
// from one task to the next. Their first int64_t starts at 0.
void run_tasks(struct call *, task_function *, const void *plan, int64_t count, size_t scratch_bytes);

// Tells the loaded plugin at path about the kernels. Returns NULL, or why it could not.
const char *register_kernels(const char *path, const char *target);

// Counts the callers that run programs side by side, each of which is to have its share of the threads.
void add_teams(int count);
