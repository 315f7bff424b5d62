// One level of Strassen's algorithm for int16.h's matmul: it takes seven products of quarters, where the plain matmul takes eight.
//
// A is two blocks of rows, and B is two panels. Halving the summed axis cuts each into quarters, and then
//
//   M0 = (A11 + A22)(B11 − B22)    M4 = (A11 + A12) B22           C11 = M0 + M3 + M4 + M6
//   M1 = (A21 + A22) B11           M5 = (A21 − A11)(B12 − B11)    C12 = M2 + M4
//   M2 = A11 (B12 − B22)           M6 = (A12 − A22)(B21 − B22)    C21 = M1 + M3
//   M3 = A22 (B21 − B11)                                          C22 = M1 − M0 + M2 + M5
//
// Sums of 32 bits wrap around, so C has exactly the plain matmul's bits if every operand fits in 16 bits. Where one does not,
// the plain matmul runs instead. The signs differ from the textbook's so that two tokens' values of one feature are
// subtracted and never added: a model's outlier features have the same sign in most tokens, and their sum would often overflow.

// It has been measured only with AVX2. VNNI's products are faster, so the additions would take more of what is saved.
#define HAS_STRASSEN (BITS == 256 && !BF16)

#define STRASSEN_PRODUCTS 7
#define QUARTER_ROWS 6
#define STRASSEN_ROWS (2 * QUARTER_ROWS)
#define STRASSEN_LANES (2 * PANEL)
#define QUARTER_STRIDE (INT16_DEPTH / 4 + LANES) // words from one row of an operand to the next; see ROUNDED_STRIDE

// An operand repays its additions only if many products use it. A quarter's rows must also be whole vectors.
INLINE int suits_strassen(int64_t lanes, int64_t rows, int64_t depth) {
	return HAS_STRASSEN && lanes >= 128 && rows >= 96 && depth >= 192 && depth % (4 * LANES) == 0;
}

// The scratch memory for the right operands of this many lanes.
INLINE size_t strassen_bytes(const struct call *call, int64_t lanes, int64_t depth) {
	if (!HAS_STRASSEN || !uses_int16(call, depth)) return 0;
	return lanes / STRASSEN_LANES * STRASSEN_PRODUCTS * (least(depth, INT16_DEPTH) / 4) * PANEL_BYTES;
}

typedef uint16_t halfwords __attribute__((vector_size(BITS / 8)));

// These add and subtract 16-bit integers. Where one overflows, they set its sign bit in *overflow.
INLINE words add_checked(words a, words b, words *overflow) {
	const words sum = (words)((halfwords)a + (halfwords)b);
	*overflow |= (a ^ sum) & (b ^ sum);
	return sum;
}

INLINE words subtract_checked(words a, words b, words *overflow) {
	const words difference = (words)((halfwords)a - (halfwords)b);
	*overflow |= (a ^ b) & (a ^ difference);
	return difference;
}

INLINE int has_overflowed(words overflow) { return lane_bits((overflow & 0x80008000) != 0) != 0; }

typedef word left_operand[QUARTER_ROWS][QUARTER_STRIDE];

// Makes each product's left operand from rounded rows, each half of which has `half` words. It returns whether all fit.
FUNCTION int make_left_operands(left_operand *to, struct rows a, int64_t half) {
	words overflow = {0};
	for (int r = 0; r < QUARTER_ROWS; r++) {
		const word *upper = a.first + r * a.row, *lower = upper + QUARTER_ROWS * a.row;
		for (int64_t w = 0; w < half; w += LANES) {
			const words a11 = load_words(upper + w, LANES), a12 = load_words(upper + half + w, LANES);
			const words a21 = load_words(lower + w, LANES), a22 = load_words(lower + half + w, LANES);
			*(words *)&to[0][r][w] = add_checked(a11, a22, &overflow);
			*(words *)&to[1][r][w] = add_checked(a21, a22, &overflow);
			*(words *)&to[2][r][w] = a11;
			*(words *)&to[3][r][w] = a22;
			*(words *)&to[4][r][w] = add_checked(a11, a12, &overflow);
			*(words *)&to[5][r][w] = subtract_checked(a21, a11, &overflow);
			*(words *)&to[6][r][w] = subtract_checked(a12, a22, &overflow);
		}
	}
	return !has_overflowed(overflow);
}

// Makes each product's right operand from two rounded panels, one operand after another. It returns whether all fit.
FUNCTION int make_right_operands(words *to, struct panels b, int64_t half) {
	const int64_t size = half * VECTORS;
	const words *first = b.first, *second = b.first + b.slot;
	words overflow = {0};
	for (int64_t i = 0; i < size; i++) {
		const words b11 = first[i], b12 = second[i];
		const words b21 = first[size + i], b22 = second[size + i];
		to[0 * size + i] = subtract_checked(b11, b22, &overflow);
		to[1 * size + i] = b11;
		to[2 * size + i] = subtract_checked(b12, b22, &overflow);
		to[3 * size + i] = subtract_checked(b21, b11, &overflow);
		to[4 * size + i] = b22;
		to[5 * size + i] = subtract_checked(b12, b11, &overflow);
		to[6 * size + i] = subtract_checked(b21, b22, &overflow);
	}
	return !has_overflowed(overflow);
}

typedef ints quarter_product[QUARTER_ROWS][VECTORS];

FUNCTION void multiply_operands(quarter_product *products, left_operand *left, const words *right, int64_t half) {
	const int height = QUARTER_ROWS, vectors = VECTORS;
	for (int p = 0; p < STRASSEN_PRODUCTS; p++) {
		quarter_product sums;
		EACH_SUM sums[r][v] = (ints){0};
		for (const word *at = (const word *)left[p], *end = at + half; at < end; at++, right += VECTORS) {
			words lanes[VECTORS];
			UNROLL for (int v = 0; v < vectors; v++) lanes[v] = right[v];
			UNROLL for (int r = 0; r < height; r++) dot_int16_row(sums[r], lanes, (words){0} + at[r * QUARTER_STRIDE], vectors);
		}
		EACH_SUM products[p][r][v] = sums[r][v];
	}
}

// Adds up the products as C's quarters, and scales those into b's tiles, from this row on.
INLINE void store_quarters(struct panels b, int64_t row, struct rows a, quarter_product *products, int64_t half, int add) {
	const words *first_scales = b.first + 2 * half * VECTORS, *second_scales = first_scales + b.slot;
	for (int r = 0; r < QUARTER_ROWS; r++) {
		const word *upper_scale = a.first + r * a.row + 2 * half, *lower_scale = upper_scale + QUARTER_ROWS * a.row;
		floats *upper = b.tile + (row + r) * VECTORS, *lower = upper + QUARTER_ROWS * VECTORS;
		UNROLL for (int v = 0; v < VECTORS; v++) {
			words m[STRASSEN_PRODUCTS]; // unsigned, so that they may wrap around
			UNROLL for (int p = 0; p < STRASSEN_PRODUCTS; p++) m[p] = (words)products[p][r][v];
			store_scaled(&upper[v], (ints)(m[0] + m[3] + m[4] + m[6]), first_scales[v], upper_scale, add);
			store_scaled(&upper[b.slot + v], (ints)(m[2] + m[4]), second_scales[v], upper_scale, add);
			store_scaled(&lower[v], (ints)(m[1] + m[3]), first_scales[v], lower_scale, add);
			store_scaled(&lower[b.slot + v], (ints)(m[1] - m[0] + m[2] + m[5]), second_scales[v], lower_scale, add);
		}
	}
}

INLINE void fetch_row(struct view row, int64_t depth) {
	for (int64_t k = 0; k < depth; k += row.narrow ? 32 : 16) __builtin_prefetch(from_index(row, k).data, 0, 2);
}

// Like round_and_multiply, for a multiple of STRASSEN_ROWS.
FUNCTION void round_and_multiply_by_strassen(struct panels all, struct view rows, int64_t count, int64_t stride, int64_t depth, int add) {
	const int64_t half = depth / 4, pairs = pieces(all.lanes, STRASSEN_LANES);
	const int64_t pair_size = STRASSEN_PRODUCTS * half * VECTORS; // of its right operands
	int right_fits[pairs];
	for (int64_t pair = 0; pair < pairs; pair++) {
		const struct panels b = panels_at(all, pair * STRASSEN_LANES, STRASSEN_LANES);
		right_fits[pair] = b.lanes == STRASSEN_LANES && make_right_operands(all.strassen_scratch + pair * pair_size, b, half);
	}

	_Alignas(64) word rounded[STRASSEN_ROWS * ROUNDED_STRIDE];
	_Alignas(64) left_operand left[STRASSEN_PRODUCTS];
	_Alignas(64) quarter_product products[STRASSEN_PRODUCTS];
	const struct rows a = {rounded, STRASSEN_ROWS, ROUNDED_STRIDE, 1};
	const struct next_rows nothing_new = {(const char *)rounded};
	for (int64_t row = 0; row < count; row += STRASSEN_ROWS) {
		for (int r = 0; r < STRASSEN_ROWS; r += INT16_ROWS)
			round_rows(rounded + r * a.row, a.row, from_index(rows, (row + r) * stride), INT16_ROWS, stride, depth);
		const int left_fits = make_left_operands(left, a, half);
		for (int64_t pair = 0; pair < pairs; pair++) {
			// The pairs take turns to fetch the next rows from memory.
			for (int64_t r = pair; r < STRASSEN_ROWS; r += pairs) fetch_row(from_index(rows, (row + STRASSEN_ROWS + r) * stride), depth);
			const struct panels b = panels_at(all, pair * STRASSEN_LANES, STRASSEN_LANES);
			if (left_fits && right_fits[pair]) {
				multiply_operands(products, left, all.strassen_scratch + pair * pair_size, half);
				store_quarters(b, row, a, products, half, add);
			} else {
				multiply_int16_panels(b, row, a, depth, add, nothing_new);
			}
		}
	}
}
