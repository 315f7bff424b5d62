// The operations between products, which work a row at a time: here those that copy, convert or rotate, and others in norm.h
// and gate.h. XLA would do them about as well, but it needs some 40 ms to compile each one for each length of tree.
// Arrays may be wide or narrow.

typedef void row_function(const struct call *, int64_t row, int64_t at, int64_t width);

#define ROW_KERNEL(name) FUNCTION void name##_row(const struct call *call, int64_t row, int64_t at, int64_t width)
#define EACH_VECTOR for (int64_t i = 0, left = width; left > 0; i += LANES, left -= LANES)
#define IN(n, index) load_any(in##n, index, left)
#define OUT(n, index, x) store_any(out##n, index, x, left)

struct rowwise_plan {
	row_function *run;
	int64_t rows, width, step;
};

FUNCTION void rowwise_task(const struct call *call, const void *planned, int64_t task, char *scratch) {
	const struct rowwise_plan *plan = planned;
	for (int64_t row = task * plan->step; row < least(plan->rows, (task + 1) * plan->step); row++) plan->run(call, row, row * plan->width, plan->width);
}

// Runs a function on each row of the last axis of an array. A task is worth waking a thread for.
FUNCTION void rowwise(struct call *call, row_function *run, const struct array *of) {
	struct rowwise_plan plan = {run, 1, of->size[of->rank - 1]};
	for (int axis = 0; axis < of->rank - 1; axis++) plan.rows *= of->size[axis];
	plan.step = pieces(1 << 15, plan.width);
	run_tasks(call, rowwise_task, &plan, pieces(plan.rows, plan.step), 0);
}

#define OVER_ROWS_OF(name, array) \
	FUNCTION void name(struct call *call) { rowwise(call, name##_row, call->array); }

// Calls a function on count vectors of a row at a time, as long as the row has that many, and then on one.
#define IN_CHAINS(count, function, ...) \
	do { \
		int64_t done = 0; \
		for (; done + count * LANES <= width; done += count * LANES) function(__VA_ARGS__, done, count * LANES, count); \
		for (; done < width; done += LANES) function(__VA_ARGS__, done, width - done, 1); \
	} while (0)
#define EACH_CHAIN UNROLL for (int c = 0; c < count; c++)
#define CHAIN(view) load_any(view, at + c * LANES, left)

#define CONVERTED (1 << 16) // elements to a task

FUNCTION void convert_task(const struct call *call, const void *size, int64_t task, char *scratch) {
	struct view in0 = view_of(call->in[0]), out0 = view_of(call->out[0]);
	const int64_t at = task * CONVERTED, width = least(CONVERTED, *(const int64_t *)size - at);
	float scale = call->settings[0];
	EACH_VECTOR OUT(0, at + i, IN(0, at + i) * scale);
}

// in: x. out: scale·x. settings: scale. It takes no notice of rows, since an adapter's are very short.
FUNCTION void convert(struct call *call) {
	int64_t size = 1;
	for (int axis = 0; axis < call->in[0]->rank; axis++) size *= call->in[0]->size[axis];
	run_tasks(call, convert_task, &size, pieces(size, CONVERTED), 0);
}

// in: a matrix of elements. out: a larger one, with zeros below and to the right. It is for adapters, which one thread copies quickly.
FUNCTION void pad(struct call *call) {
	const int64_t rows = call->in[0]->size[0], columns = call->in[0]->size[1], stride = call->out[0]->size[1];
	const element *from = call->in[0]->data;
	element *to = call->out[0]->data;
	memset(to, 0, call->out[0]->size[0] * stride * sizeof(element));
	for (int64_t r = 0; r < rows; r++)
		for (int64_t c = 0; c < columns; c++) to[r * stride + c] = from[r * columns + c];
}

// in: x [t, k]. out: x in int8, as kernels/quantize.go lays it out and rounds it
ROW_KERNEL(quantize) {
	struct view in0 = view_of(call->in[0]);
	for (int64_t first = at; first < at + width; first += QUANTIZED_BLOCK) {
		word *block = (word *)call->out[0]->data + first / QUANTIZED_BLOCK * BLOCK_WORDS;
		floats x[QUANTIZED_BLOCK / LANES], largest = splat(0);
		UNROLL for (int i = 0; i < QUANTIZED_BLOCK / LANES; i++) {
			x[i] = load_any(in0, first + i * LANES, LANES);
			largest = larger(largest, (floats)((words)x[i] & 0x7fffffff));
		}
		const float scale = lane_max(largest) * (1.f / 127), divisor = scale == 0 ? 1 : scale;
		const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
		memcpy(block, &scale, sizeof scale);
		UNROLL for (int w = 0; w < CODE_WORDS; w += LANES) {
			words codes = {0};
			UNROLL for (int byte = 0; byte < 4; byte++) codes |= ((words)(x[(byte * CODE_WORDS + w) / LANES] / divisor + rounder) & 0xff) << 8 * byte;
			*(words *)(block + 1 + w) = codes;
		}
	}
}

// Copies between two arrays of one type, which may also be f16.
INLINE void copy_between(const struct array *to, int64_t to_index, const struct array *from, int64_t from_index, int64_t count) {
	const int64_t size = from->dtype == XLA_F16 || from->dtype == XLA_BF16 ? 2 : 4;
	memcpy((char *)to->data + to_index * size, (const char *)from->data + from_index * size, count * size);
}

// in: matrices [..., n, w], indexes. out: scale times those rows of each. settings: scale
ROW_KERNEL(take_rows) {
	struct view in0 = view_of(call->in[0]), out0 = view_of(call->out[0]);
	int64_t axis = call->in[0]->rank - 2, taken = call->out[0]->size[axis];
	int64_t from = (row / taken * call->in[0]->size[axis] + ((const int32_t *)call->in[1]->data)[row % taken]) * width;
	float scale = call->settings[0];
	if (scale == 1 && call->in[0]->dtype == call->out[0]->dtype) return copy_between(call->out[0], at, call->in[0], from, width);
	EACH_VECTOR OUT(0, at + i, IN(0, from + i) * scale);
}

// in: rows, indexes, matrix. out: the matrix, with the rows added. Indexes repeat, so one thread does it.
FUNCTION void add_rows(struct call *call) {
	struct view in0 = view_of(call->in[0]), out0 = view_of(call->out[0]);
	for (int64_t row = 0, width = call->in[0]->size[1]; row < call->in[0]->size[0]; row++) {
		int64_t to = ((const int32_t *)call->in[1]->data)[row] * width;
		EACH_VECTOR OUT(0, to + i, load_any(out0, to + i, left) + IN(0, row * width + i));
	}
}

// in: rows, indexes, x of the same type. out: x, with those rows replaced
FUNCTION void set_rows(struct call *call) {
	for (int64_t row = 0, width = call->in[0]->size[1]; row < call->in[0]->size[0]; row++)
		copy_between(call->out[0], ((const int32_t *)call->in[1]->data)[row] * width, call->in[0], row * width, width);
}

// in: fresh [r, h, d], column, cache [r, h, k, d]. out: the cache, with that column set
ROW_KERNEL(set_column) {
	int64_t column = row * call->out[0]->size[2] + *(const int32_t *)call->in[1]->data;
	copy_to_cache(cached_at(call->out[0], column * width), (const element *)call->in[0]->data + at, width);
}

// in: fresh [t, h, d], tokens [slots, k], cache [slots, h, k, d]. out: the cache, with each column that has a token set to it
ROW_KERNEL(set_columns) {
	const int64_t *size = call->out[0]->size, heads = size[1], columns = size[2], head_width = size[3];
	for (int64_t column = 0; column < columns; column++) {
		const int64_t token = ((const int32_t *)call->in[1]->data)[at + column];
		for (int64_t head = 0; token >= 0 && head < heads; head++) {
			const struct cached to = cached_at(call->out[0], ((row * heads + head) * columns + column) * head_width);
			copy_to_cache(to, (const element *)call->in[0]->data + (token * heads + head) * head_width, head_width);
		}
	}
}

// in: x [t, heads, d], cosines and sines [t, n]. out: scale·x, with its first 2n dimensions turned. settings: 1 forwards or −1 back, and scale.
// A row is a token, whose heads share its angles.
ROW_KERNEL(rotate) {
	struct view in0 = view_of(call->in[0]), in1 = view_of(call->in[1]), in2 = view_of(call->in[2]), out0 = view_of(call->out[0]);
	const float direction = call->settings[0], scale = call->settings[1];
	const int64_t pairs = call->in[1]->size[1], head_width = call->in[0]->size[2], end = at + width;
	width = head_width - 2 * pairs;
	EACH_VECTOR {
		for (int64_t head = at + 2 * pairs; head < end; head += head_width) OUT(0, head + i, IN(0, head + i) * scale);
	}
	width = pairs;
	EACH_VECTOR {
		const floats cos = IN(1, row * pairs + i) * scale, sin = IN(2, row * pairs + i) * (direction * scale);
		for (int64_t head = at; head < end; head += head_width) {
			const floats first = IN(0, head + i), second = IN(0, head + pairs + i);
			OUT(0, head + i, first * cos - second * sin);
			OUT(0, head + pairs + i, second * cos + first * sin);
		}
	}
}

FUNCTION void rotate(struct call *call) {
	const int64_t *size = call->in[0]->size;
	rowwise(call, rotate_row, &(struct array){.rank = 2, .size = (int64_t[]){size[0], size[1] * size[2]}});
}

OVER_ROWS_OF(quantize, in[0])
OVER_ROWS_OF(take_rows, out[0])
OVER_ROWS_OF(set_column, in[0])
OVER_ROWS_OF(set_columns, in[1])
