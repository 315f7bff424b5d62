// Rounding a matmul's operands to 16-bit integers, for int16.h.
//
// Along the summed axis, each row and each lane is scaled to a length of INT16_LENGTH, and rounded. Every element then fits in 16 bits,
// and by the Cauchy-Schwarz inequality every sum of products fits in 32. Its words are followed by its scale, as a float.
// An element's error is √depth / 113,000 of its row's root mean square: 2e-4 at a depth of 576, where bf16's is about 2e-3.

#define INT16_LENGTH 32700.f              // rounding adds at most 16
#define INT16_ROWS (BITS == 512 ? 12 : 6) // rounded at a time

// round_pair rounds two scaled vectors, as the lower and the upper half of each word. every_other takes the even or the odd lanes of two vectors.
#define ROUNDER 0x1.8p23f // adding it leaves the nearest integer in a float's low bits
#if BITS == 512
INLINE words round_pair(floats low, floats high, floats factor) {
	const ints low_half_up = LANE_INDEXES % 4 * 0x04040000 + 0x01000000;
	return (words)_mm512_mask_shuffle_epi8((__m512i)(low * factor + ROUNDER), 0xcccccccccccccccc, (__m512i)(high * factor + ROUNDER), (__m512i)low_half_up);
}
INLINE floats every_other(floats a, floats b, int odd) { return _mm512_permutex2var_ps(a, (__m512i)(2 * LANE_INDEXES + odd), b); }
INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }
#else
INLINE words round_pair(floats low, floats high, floats factor) {
	return (words)_mm256_blend_epi16((__m256i)(low * factor + ROUNDER), (__m256i)((words)(high * factor + ROUNDER) << 16), 0xaa);
}
INLINE floats every_other(floats a, floats b, int odd) {
	const floats in_halves = odd ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
	return (floats)_mm256_permute4x64_pd((__m256d)in_halves, 0xd8);
}
INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }
#endif

// The scales for these sums of squares. The floor covers zeros, and squares too small for a float. A NaN stays in the scale, and so reaches the result.
INLINE floats int16_scales(floats squares) { return square_root(squares + 1e-34f) * (1 / INT16_LENGTH); }

// Loads the elements of a lane that make word w.
INLINE void load_pair(floats pair[2], struct view from, int64_t stride, int64_t w, int64_t depth, int64_t lane, int64_t lanes) {
	pair[0] = load_any(from, 2 * w * stride + lane, lanes - lane);
	pair[1] = 2 * w + 1 < depth ? load_any(from, (2 * w + 1) * stride + lane, lanes - lane) : splat(0);
}

#define EACH_LANE UNROLL for (int v = 0, lane = 0; v < VECTORS; v++, lane += LANES) if (lane < lanes)

INLINE void round_along_of(words *panel, struct view from, int64_t stride, int64_t lanes, int64_t depth) {
	const int64_t length = pieces(depth, 2);
	floats squares[VECTORS][2] = {0}, scales[VECTORS], factors[VECTORS], pair[2];
	for (int64_t w = 0; w < length; w++) {
		EACH_LANE {
			load_pair(pair, from, stride, w, depth, lane, lanes);
			UNROLL for (int i = 0; i < 2; i++) {
				if (lane * (from.narrow ? 2 : 4) % 64 == 0) __builtin_prefetch(from_index(from, (2 * w + i + ROWS_AHEAD) * stride + lane).data);
				squares[v][i] += pair[i] * pair[i];
			}
		}
	}
	UNROLL for (int v = 0; v < VECTORS; v++) {
		scales[v] = int16_scales(squares[v][0] + squares[v][1]);
		factors[v] = 1 / scales[v];
	}
	for (int64_t w = 0; w < length; w++) {
		EACH_LANE {
			load_pair(pair, from, stride, w, depth, lane, lanes);
			panel[w * VECTORS + v] = round_pair(pair[0], pair[1], factors[v]);
		}
	}
	UNROLL for (int v = 0; v < VECTORS; v++) panel[length * VECTORS + v] = (words)scales[v];
}

// Like pack_stored, and rounds. From may be the panel itself, with a stride of PANEL.
FUNCTION void round_along(words *panel, struct view from, int64_t stride, int64_t lanes, int64_t depth) {
	if (lanes < PANEL) round_along_of(panel, from, stride, lanes, depth);
	else if (from.narrow) round_along_of(panel, (struct view){from.data, 1}, stride, PANEL, depth);
	else round_along_of(panel, wide_view(from.data), stride, PANEL, depth);
}

// Loads two vectors of a row, from element k on: from bf16 the even and the odd elements, and from f32 the first and the next.
INLINE void load_two(floats two[2], struct view row, int64_t k, int64_t left) {
	UNROLL for (int i = 0; i < 2; i++)
		two[i] = row.narrow ? widen_half(load_words(from_index(row, k).data, left / 2), i) : load_any(row, k + i * LANES, left - i * LANES);
}

INLINE void add_two_squares(floats sums[2], struct view row, int64_t k, int64_t left) {
	floats two[2];
	load_two(two, row, k, left);
	UNROLL for (int i = 0; i < 2; i++) sums[i] += two[i] * two[i];
}

INLINE void round_words(word *to, struct view row, int64_t k, int64_t left, floats factor) {
	floats two[2];
	load_two(two, row, k, left);
	const words rounded = row.narrow ? round_pair(two[0], two[1], factor) : round_pair(every_other(two[0], two[1], 0), every_other(two[0], two[1], 1), factor);
	store_any(wide_view((float *)to), 0, (floats)rounded, left / 2);
}

INLINE void round_rows_of(word *to, int64_t to_stride, struct view from, int64_t count, int64_t stride, int64_t depth) {
	const int64_t whole = depth - depth % (2 * LANES);
	words squares[LANES] = {0};
	for (int64_t r = 0; r < count; r += 2) { // two rows at a time, since each addition waits for the last
		const struct view rows[2] = {from_index(from, r * stride), from_index(from, least(r + 1, count - 1) * stride)};
		floats sums[2][2] = {0};
		for (int64_t k = 0; k < whole; k += 2 * LANES)
			UNROLL for (int i = 0; i < 2; i++) add_two_squares(sums[i], rows[i], k, 2 * LANES);
		UNROLL for (int i = 0; i < 2; i++) {
			if (whole < depth) add_two_squares(sums[i], rows[i], whole, depth - whole);
			// In bf16's order, so that weights give the same bits in either type.
			const floats first = sums[i][0], second = sums[i][1];
			squares[r + i] = (words)(from.narrow ? first + second : every_other(first, second, 0) + every_other(first, second, 1));
		}
	}
	const floats scales = int16_scales(lane_sums(squares)), factors = 1 / scales;
	for (int64_t r = 0; r < count; r++) {
		const struct view row = from_index(from, r * stride);
		const floats factor = splat(factors[r]);
		word *at = to + r * to_stride;
		for (int64_t k = 0; k < whole; k += 2 * LANES, at += LANES) round_words(at, row, k, 2 * LANES, factor);
		if (whole < depth) round_words(at, row, whole, depth - whole, factor);
		to[r * to_stride + depth / 2] = ((words)scales)[r];
	}
}

// Rounds from[count][depth], which has at most LANES rows and an even depth.
FUNCTION void round_rows(word *to, int64_t to_stride, struct view from, int64_t count, int64_t stride, int64_t depth) {
	if (from.narrow) round_rows_of(to, to_stride, (struct view){from.data, 1}, count, stride, depth);
	else round_rows_of(to, to_stride, wide_view(from.data), count, stride, depth);
}

// Words from one rounded row to the next, in a buffer. A power of two would put all the rows in one set of the cache.
#define ROUNDED_STRIDE (INT16_DEPTH / 2 + LANES)

// Like pack_across, and rounds. Each run of INT16_DEPTH starts where it would in f32.
FUNCTION void round_across(words *panel, const element *from, int64_t stride, int64_t lanes, int64_t depth) {
	_Alignas(64) word rounded[LANES * ROUNDED_STRIDE];
	for (int64_t k = 0; k < depth; k += INT16_DEPTH) {
		const int64_t run = least(INT16_DEPTH, depth - k);
		for (int64_t v = 0; v * LANES < lanes; v++) {
			const int64_t count = least(LANES, lanes - v * LANES);
			round_rows(rounded, ROUNDED_STRIDE, elements_view(from + v * LANES * stride + k), count, stride, run);
			pack_across(panel + k * VECTORS + v, (const element *)rounded, ROUNDED_STRIDE * PER_WORD, count, (run / 2 + 1) * PER_WORD);
		}
	}
}

// Weights [n, k] can be rounded ahead of time, and then give the same bits sooner. They are uint32 [n, k/2 + runs], and
// hold every row's first run of INT16_DEPTH columns, then every row's second, and so on.
INLINE int is_rounded(const struct array *weights) { return weights->dtype == XLA_U32; }

// Some rows of rounded weights, in the run that starts at column k.
INLINE struct rows rounded_rows(const struct array *weights, int64_t row, int64_t count, int64_t k, int64_t depth) {
	const word *run = (const word *)weights->data + k / INT16_DEPTH * weights->size[0] * (INT16_DEPTH / 2 + 1);
	return (struct rows){run + row * (depth / 2 + 1), count, depth / 2 + 1, 1};
}

FUNCTION void round_weights_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t row = task * INT16_ROWS, count = least(INT16_ROWS, call->in[0]->size[0] - row), columns = call->in[0]->size[1];
	for (int64_t k = 0; k < columns; k += INT16_DEPTH) {
		const int64_t depth = least(INT16_DEPTH, columns - k);
		const struct rows to = rounded_rows(call->out[0], row, count, k, depth);
		round_rows((word *)to.first, to.row, from_index(view_of(call->in[0]), row * columns + k), count, columns, depth);
	}
}

// in: weights. out: rounded weights
FUNCTION void round_weights(struct call *call) { run_tasks(call, round_weights_task, NULL, pieces(call->in[0]->size[0], INT16_ROWS), 0); }
