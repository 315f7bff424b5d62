// panel.h's matmul, for f32 operands that int16_round.h has rounded. An instruction multiplies two 16-bit integers a lane, where
// f32's multiplies one. The sums are exact, so their order does not matter, and a result depends on its own row and lane alone.

// A shallower matmul would spend its time on the scales, and stays in f32.
INLINE int uses_int16(const struct call *call, int64_t depth) { return !BF16 && call->int16 && depth >= INT16_LEAST_DEPTH; }

// Adds both products of each lane's words to the lane's sum. It is volatile so that the compiler keeps the order, and spills no sums.
INLINE ints dot_int16(ints sum, words a, words b) {
#if BITS == 512
	__asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b)); // the intrinsic would make all that inlines it need VNNI
#else
	sum += (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
	IN_A_REGISTER(sum);
#endif
	return sum;
}

// dot_int16 for each of a row's vectors. They share one broadcast, which Clang would otherwise load again for each.
INLINE void dot_int16_row(ints *sums, const words *lanes, words broadcast, const int vectors) {
	UNROLL for (int v = 0; v < vectors; v++) sums[v] = dot_int16(sums[v], lanes[v], broadcast);
}

// The rows to fetch from memory during a multiplication, as they are stored. Sizes are in bytes.
struct next_rows {
	const char *first;
	int64_t stride, word_size;
};

// Fetches a piece of each row in turn. Rows that adjoin are fetched as two long ones, which the processor keeps up with best.
struct fetcher {
	const char *at;
	int64_t step, offset, stride, wrap;
};

INLINE struct fetcher fetcher_of(struct next_rows next, int64_t length, const int height) {
	const int adjoin = next.stride <= next.word_size * (length + 1);
	if (adjoin && height % 2 == 0) return (struct fetcher){next.first, height / 2 * next.word_size, 0, height / 2 * next.stride, height * next.stride};
	return (struct fetcher){next.first, next.word_size, 0, next.stride, height * next.stride};
}

INLINE void fetch_a_line(struct fetcher *f) {
	__builtin_prefetch(f->at + f->offset, 0, 2);
	f->at += f->step;
	f->offset = f->offset + f->stride == f->wrap ? 0 : f->offset + f->stride;
}

// Where row r is, if the first is at upper and the seventh at lower. As in multiply_block, two bases share five offsets.
#define INT16_ROW(r) ((r < 6 ? upper : lower) + r % 6 * a.row)

// The multiply-add is explicit, since the compiler would fuse it in some loops and not in others.
INLINE void store_scaled(floats *to, ints sums, words lane_scales, const word *row_scale, int add) {
	*to = add_product_in_order(add ? *to : splat(0), __builtin_convertvector(sums, floats) * (floats)lane_scales, splat(scale_of(row_scale)));
}

INLINE void multiply_int16_block(floats *tile, struct rows a, const words *panel, int64_t length, int add, struct next_rows next, const int height, const int vectors) {
	ints sums[12][VECTORS];
	EACH_SUM sums[r][v] = (ints){0};
	struct fetcher fetcher = fetcher_of(next, length, height);
	const word *upper = a.first, *lower = upper + 6 * a.row;
	for (const words *end = panel + length * VECTORS; panel < end; panel += VECTORS, upper += a.step, lower += a.step) {
		fetch_a_line(&fetcher);
		__asm__("" : "+r"(upper), "+r"(lower));
		words lanes[VECTORS];
		UNROLL for (int v = 0; v < vectors; v++) lanes[v] = panel[v];
		UNROLL for (int r = 0; r < height; r++) dot_int16_row(sums[r], lanes, (words){0} + *INT16_ROW(r), vectors);
	}
	EACH_SUM store_scaled(&tile[r * VECTORS + v], sums[r][v], panel[v], INT16_ROW(r), add);
}

// With one vector of lanes, each product would need a load of its own, and those are the limit. So this takes two words
// a turn: one load broadcasts both, and each lane has a sum for each.
INLINE void multiply_int16_pairs(floats *tile, struct rows a, const words *panel, int64_t length, int add, struct next_rows next) {
	const int height = INT16_ROWS, vectors = 2;
	ints sums[INT16_ROWS][2];
	EACH_SUM sums[r][v] = (ints){0};
	struct fetcher fetcher = fetcher_of(next, length, height);
	const word *upper = a.first, *lower = upper + 6 * a.row;
	for (const words *end = panel + length * VECTORS; panel < end; panel += 2 * VECTORS, upper += 2, lower += 2) {
		UNROLL for (int i = 0; i < 2; i++) fetch_a_line(&fetcher);
		__asm__("" : "+r"(upper), "+r"(lower));
		words lanes[2];
		zip(panel[0], panel[VECTORS], lanes);
		UNROLL for (int r = 0; r < height; r++) dot_int16_row(sums[r], lanes, (words)repeat_two((const float *)INT16_ROW(r)), vectors);
	}
	UNROLL for (int r = 0; r < height; r++) {
		const floats low = (floats)sums[r][0], high = (floats)sums[r][1];
		store_scaled(&tile[r * VECTORS], (ints)every_other(low, high, 0) + (ints)every_other(low, high, 1), panel[0], INT16_ROW(r), add);
	}
}

// Multiplies at most INT16_ROWS rows by a panel.
INLINE void multiply_int16_vectors(floats *tile, struct rows a, const words *panel, int64_t length, int add, struct next_rows next, const int vectors) {
#define INT16_BLOCKS_OF(height) \
	for (; a.count >= height; a.count -= height, a.first += height * a.row, next.first += height * next.stride, tile += height * VECTORS) \
		multiply_int16_block(tile, a, panel, length, add, next, height, vectors)
	if (vectors == 1 && a.count == INT16_ROWS && a.step == 1 && length % 2 == 0) return multiply_int16_pairs(tile, a, panel, length, add, next);
	if (BITS == 512 && vectors <= 2) INT16_BLOCKS_OF(12);
	INT16_BLOCKS_OF(6);
	INT16_BLOCKS_OF(4);
	INT16_BLOCKS_OF(1);
}

FUNCTION void multiply_int16_panel(floats *tile, struct rows a, const words *panel, int64_t lanes, int64_t length, int add, struct next_rows next) {
	WITH_VECTORS_FOR(lanes, multiply_int16_vectors, tile, a, panel, length, add, next);
}

// Rounding a row takes a fifth as long as multiplying it by a panel, so a task has several panels to share that.
// Each has a tile, and both lie a slot of vectors after the previous one's.
struct panels {
	words *first;
	floats *tile;
	int64_t lanes, slot;
	words *strassen_scratch; // of strassen_bytes; only multiply_panels needs it
};

// The panels from this lane on, with at most this many lanes.
INLINE struct panels panels_at(struct panels all, int64_t lane, int64_t lanes) {
	const int64_t offset = lane / PANEL * all.slot;
	return (struct panels){all.first + offset, all.tile + offset, least(lanes, all.lanes - lane), all.slot};
}

INLINE struct panels panel_at(struct panels all, int64_t lane) { return panels_at(all, lane, PANEL); }

INLINE void multiply_int16_panels(struct panels all, int64_t row, struct rows a, int64_t depth, int add, struct next_rows next) {
	for (int64_t lane = 0; lane < all.lanes; lane += PANEL) {
		const struct panels one = panel_at(all, lane);
		multiply_int16_panel(one.tile + row * VECTORS, a, one.first, one.lanes, pieces(depth, 2), add, next);
	}
}

// Like multiply, for rounded rows and panels.
INLINE void multiply_rounded(struct panels all, struct rows a, int64_t depth, int add) {
	for (int64_t r = 0; r < a.count; r += INT16_ROWS) {
		const struct rows some = {a.first + r * a.row, least(INT16_ROWS, a.count - r), a.row, a.step};
		const word *next = some.first + (r + INT16_ROWS < a.count ? INT16_ROWS * a.row : 0);
		multiply_int16_panels(all, r, some, depth, add, (struct next_rows){(const char *)next, 4 * a.row, 4});
	}
}

// Like multiply_stored, for rounded panels. It rounds a few rows at a time, which stay in the L1 cache.
FUNCTION void round_and_multiply(struct panels all, struct view rows, int64_t count, int64_t stride, int64_t depth, int add) {
	_Alignas(64) word rounded[INT16_ROWS * ROUNDED_STRIDE];
	const int64_t bytes = rows.narrow ? 2 : 4;
	for (int64_t r = 0; r < count; r += INT16_ROWS) {
		const struct rows some = {rounded, least(INT16_ROWS, count - r), ROUNDED_STRIDE, 1};
		round_rows(rounded, ROUNDED_STRIDE, from_index(rows, r * stride), some.count, stride, depth);
		const struct view next = from_index(rows, (r + INT16_ROWS < count ? r + INT16_ROWS : r) * stride);
		multiply_int16_panels(all, r, some, depth, add, (struct next_rows){next.data, bytes * stride, 2 * bytes});
	}
}
