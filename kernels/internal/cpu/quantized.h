// Quantized weights [rows, blocks, 1 + words], as kernels/quantize.go lays them out. A product expands
// a few rows at a time into the cache, so the whole matrix never exists.

#define QUANTIZED_BLOCK 64

INLINE int is_quantized(const struct array *weights) { return weights->rank == 3; }

INLINE float scale_of(const word *block) {
	float scale;
	memcpy(&scale, block, sizeof scale);
	return scale;
}

// The levels of LANES weights, from the one at this place in their block.
INLINE floats int8_levels(const word *codes, int at) {
	return __builtin_convertvector((ints)(*(const words *)(codes + at % 16) << (24 - at / 16 * 8)) >> 24, floats);
}

INLINE floats nf4_levels(const word *codes, int at, const float *levels) {
	return look_up(levels, repeat_eight(codes) >> (words)((LANE_INDEXES + at) / 8 * 4));
}

// Writes count weights of a row, from a column on. Both numbers are whole panels. The same stretch of a
// later row is fetched meanwhile.
INLINE void expand(element *to, const struct array *weights, const float *levels, int64_t row, int64_t column, int64_t count) {
	const int64_t size = weights->size[2], row_size = weights->size[1] * size, ahead = 16;
	for (int64_t at = column; at < column + count; at += PANEL, to += PANEL) {
		const word *block = (const word *)weights->data + row * row_size + at / QUANTIZED_BLOCK * size;
		const int first = PANEL < QUANTIZED_BLOCK ? at % QUANTIZED_BLOCK : 0;
		const float scale = scale_of(block);
		__builtin_prefetch(block + ahead * row_size), __builtin_prefetch(block + ahead * row_size + size - 1);
		if (size == 1 + QUANTIZED_BLOCK / 8) UNROLL for (int i = 0; i < PANEL; i += LANES) store_narrow(to + i, scale * nf4_levels(block + 1, first + i, levels));
		else UNROLL for (int i = 0; i < PANEL; i += LANES) store_narrow(to + i, scale * int8_levels(block + 1, first + i));
	}
}

// Writes to[rows][count].
FUNCTION void expand_rows(element *to, const struct array *weights, const double *nf4, int64_t row, int64_t rows, int64_t column, int64_t count) {
	float levels[16];
	for (int i = 0; i < 16; i++) levels[i] = nf4[i];
	for (int64_t r = 0; r < rows; r++) expand(to + r * count, weights, levels, row + r, column, count);
}
