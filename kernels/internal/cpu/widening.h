// Frozen weights may stay in bf16 while the arithmetic is in f32, for half the memory and half the time to read them.
// Widening is exact and the sums keep panel.h's order, so the results have the same bits as with weights in f32.

INLINE int needs_widening(struct view weights) { return !BF16 && weights.narrow; }

// Only memory can be broadcast from at no cost, so a block's rows are widened to there, a vector of words at a time. A row then has
// a vector of its even elements, and one of its odd ones.
//
// With one vector of lanes, each product would need a load of its own, and those are the limit. Rows are then paired: their weights
// alternate, and one load broadcasts one of each. Those multiply a panel's even lanes, each twice over, and then its odd lanes.
struct widened {
	_Alignas(64) floats vectors[6 * VECTORS * 2];
};

// Widens the rows from word w on. As in multiply_block, the next block is fetched meanwhile.
INLINE void widen_rows(struct widened *to, struct rows a, int64_t w, int64_t length, const int height, const int paired) {
	const int adjoin = a.row == length;
	const word *from = a.first + w, *ahead = a.first + (a.count > height ? height * a.row : 0) + (adjoin ? w * height : w);
	UNROLL for (int r = 0; r < height; r += 1 + paired) {
		words loaded[2];
		UNROLL for (int i = 0; i <= paired; i++, from += a.row, ahead += adjoin ? LANES : a.row) {
			__builtin_prefetch(ahead, 0, 2);
			loaded[i] = load_words(from, length - w);
		}
		if (paired) zip(loaded[0], loaded[1], loaded);
		UNROLL for (int half = 0; half < 2; half++)
			UNROLL for (int i = 0; i <= paired; i++) to->vectors[2 * r + half * (1 + paired) + i] = widen_half(loaded[i], half);
	}
}

// Turns the sums of paired rows into those of the even and the odd lanes, or back.
INLINE void exchange_lanes(floats sums[][VECTORS], const int height) {
	const ints odd = LANE_INDEXES % 2 != 0;
	UNROLL for (int r = 0; r < height; r += 2) {
		const floats first = sums[r][0], second = sums[r + 1][0];
		sums[r][0] = choose(odd, repeat_lanes(&second, 0), first);
		sums[r + 1][0] = choose(odd, second, repeat_lanes(&first, 1));
	}
}

// Adds the products of one row of a panel.
INLINE void add_widened_products(floats sums[][VECTORS], const float *weights, const floats *panel, const int height, const int vectors, const int paired) {
	floats lanes[2][VECTORS];
	UNROLL for (int i = 0; i <= paired; i++)
		UNROLL for (int v = 0; v < vectors; v++) lanes[i][v] = paired ? repeat_lanes(panel + v, i) : panel[v];
	UNROLL for (int r = 0; r < height; r += 1 + paired) {
		const floats broadcast = paired ? repeat_two(weights + 2 * r * LANES) : splat(weights[2 * r * LANES]);
		UNROLL for (int i = 0; i <= paired; i++)
			UNROLL for (int v = 0; v < vectors; v++) sums[r + i][v] = add_product_in_order(sums[r + i][v], lanes[i][v], broadcast);
	}
}

// Like multiply_block. Words are widened a turn before they are read, so that no load waits for a store.
INLINE void multiply_widened_block(floats *tile, struct rows a, const words *panel, int64_t length, int add, const int height, const int vectors, const int paired) {
	const int step = 1 + paired;
	struct widened widened[2];
	widen_rows(&widened[0], a, 0, length, height, paired);
	floats sums[6 * VECTORS][VECTORS];
	EACH_SUM sums[r][v] = add ? tile[r * VECTORS + v] : splat(0);
	if (paired && add) exchange_lanes(sums, height);
	for (int64_t w = 0, turn = 0; w < length; w += LANES, turn ^= 1) {
		if (w + LANES < length) widen_rows(&widened[turn ^ 1], a, w + LANES, length, height, paired);
		for (const float *at = (const float *)&widened[turn], *end = at + step * least(LANES, length - w); at < end; at += step)
			UNROLL for (int half = 0; half < 2; half++, panel += VECTORS)
				add_widened_products(sums, at + half * step * LANES, (const floats *)panel, height, vectors, paired);
	}
	if (paired) exchange_lanes(sums, height);
	EACH_SUM tile[r * VECTORS + v] = sums[r][v];
}

INLINE void multiply_widened_vectors(floats *tile, struct rows a, const words *panel, int64_t length, int add, const int vectors) {
#define WIDENED_BLOCKS_OF(height, paired) \
	for (; a.count >= (height); a.count -= (height), a.first += (height) * a.row, tile += (height) * VECTORS) \
		multiply_widened_block(tile, a, panel, length, add, height, vectors, paired)
	if (vectors == 1) WIDENED_BLOCKS_OF(6 * VECTORS, 1);
	if (2 * vectors <= VECTORS) WIDENED_BLOCKS_OF(12, 0);
	WIDENED_BLOCKS_OF(6, 0);
	WIDENED_BLOCKS_OF(1, 0);
}

// Like multiply, for rows of bf16.
FUNCTION void multiply_widened(floats *tile, struct rows a, const words *panel, int64_t lanes, int64_t depth, int add) {
	WITH_VECTORS_FOR(lanes, multiply_widened_vectors, tile, a, panel, depth / 2, add);
}

// multiply, for weights [count][depth] of either type.
INLINE void multiply_stored(floats *tile, struct view weights, int64_t count, int64_t stride, const words *panel, int64_t lanes, int64_t depth, int add) {
	if (needs_widening(weights)) multiply_widened(tile, (struct rows){weights.data, count, stride / 2, 1}, panel, lanes, depth, add);
	else multiply(tile, stored_rows(weights.data, count, stride), panel, lanes, depth, add);
}

// pack_along, for weights [depth][lanes] of either type.
FUNCTION void pack_stored(words *panel, struct view weights, int64_t stride, int64_t lanes, int64_t depth) {
	if (!needs_widening(weights)) return pack_along(panel, weights.data, stride, lanes, depth);
	const uint16_t *from = weights.data;
	for (int64_t k = 0; k < depth; k++, from += stride, panel += VECTORS) {
		UNROLL for (int v = 0; v < VECTORS; v++) {
			if (v * LANES >= lanes) break;
			if (v % 2 == 0) __builtin_prefetch(from + ROWS_AHEAD * stride + v * LANES);
			panel[v] = (words)load_bf16(from + v * LANES, lanes - v * LANES);
		}
	}
}
