// The one matrix multiplication that every kernel is built from.
//
// One operand is copied into a panel: a row of PANEL lanes for each word of the summed axis. The
// other is read where it lies, a word at a time, and broadcast. That is how weights are used as
// they are stored, with no packed second copy. Results land in a tile, PANEL floats to a row.

#define VECTORS (BITS == 512 ? 4 : 2) // with 6 rows, the sums fill three quarters of the registers
#define PANEL (VECTORS * LANES)
#define PANEL_BYTES (4 * PANEL)

// Packs from[lanes][depth], whose depth is a whole number of words.
FUNCTION void pack_across(words *panel, const element *from, int64_t stride, int64_t lanes, int64_t depth) {
	int64_t length = depth / PER_WORD;
	for (int64_t v = 0; v * LANES < lanes; v++) {
		for (int64_t w = 0; w < length; w += LANES) {
			words block[LANES];
			const element *corner = from + v * LANES * stride + w * PER_WORD;
			if (lanes - v * LANES >= LANES && length - w >= LANES) {
				UNROLL for (int i = 0; i < LANES; i++) block[i] = *(const words *)(corner + i * stride);
				transpose(block);
				UNROLL for (int i = 0; i < LANES; i++) panel[(w + i) * VECTORS + v] = block[i];
				continue;
			}
			for (int i = 0; i < LANES; i++) block[i] = v * LANES + i < lanes ? load_words(corner + i * stride, length - w) : (words){0};
			transpose(block);
			for (int i = 0; i < least(LANES, length - w); i++) panel[(w + i) * VECTORS + v] = block[i];
		}
	}
}

// Packs one row of a panel: from one row of elements or, in bf16, from two. The second may be NULL.
INLINE void pack_word(words *to, const element *first, const element *second, int64_t lanes) {
	if (BF16 && lanes == PANEL && second) {
		UNROLL for (int v = 0; v < VECTORS; v += 2) zip_halves(*(const words *)(first + v * LANES), *(const words *)(second + v * LANES), to + v);
		return;
	}
	UNROLL for (int v = 0; v < VECTORS; v++) {
		if (v * LANES >= lanes) break;
		to[v] = load_elements(first + v * LANES, lanes - v * LANES);
		if (BF16 && second) to[v] |= load_elements(second + v * LANES, lanes - v * LANES) << 16;
	}
}

#define ROWS_AHEAD 16 // how far to prefetch: the processor does not foresee so long a stride

// Packs from[depth][lanes].
FUNCTION void pack_along(words *panel, const element *from, int64_t stride, int64_t lanes, int64_t depth) {
	for (int64_t k = 0; k < depth; k += PER_WORD, from += PER_WORD * stride, panel += VECTORS) {
		UNROLL for (int v = 0; v < VECTORS; v++)
			if (v / PER_WORD * PER_WORD * LANES < lanes) __builtin_prefetch(from + (ROWS_AHEAD + v % PER_WORD) * stride + v / PER_WORD * PER_WORD * LANES);
		pack_word(panel, from, k + 1 < depth ? from + stride : NULL, lanes);
	}
}

// A word of a panel from one row of a tile or, in bf16, from two.
INLINE words word_of(floats first, floats second) { return BF16 ? narrow_pair(first, second) : (words)first; }

// The broadcast operand: word w of row r is at first[r·row + w·step].
struct rows {
	const word *first;
	int64_t count, row, step;
};

INLINE struct rows stored_rows(const element *first, int64_t count, int64_t stride) {
	return (struct rows){(const word *)first, count, stride / PER_WORD, 1};
}

// Each of a panel's first count lanes, as a row.
INLINE struct rows packed_rows(const words *panel, int64_t count) { return (struct rows){(const word *)panel, count, 1, PANEL}; }

// Calls a function with a last argument that is a constant: the number of vectors that so many lanes fill.
// The last two are 3 and 4. They are written so that the cases which AVX2 never takes still fit its arrays.
#define WITH_VECTORS_FOR(lanes, function, ...) \
	do { \
		const int64_t filled = pieces(lanes, LANES); \
		if (filled == 1) function(__VA_ARGS__, 1); \
		else if (filled == 2) function(__VA_ARGS__, 2); \
		else if (VECTORS > 2 && filled == 3) function(__VA_ARGS__, VECTORS - 1); \
		else if (VECTORS > 2 && filled == 4) function(__VA_ARGS__, VECTORS); \
	} while (0)

#define EACH_SUM UNROLL for (int r = 0; r < height; r++) UNROLL for (int v = 0; v < vectors; v++)

INLINE void multiply_block(floats *tile, struct rows a, const words *panel, int64_t length, int add, const int height, const int vectors) {
	floats sums[12][VECTORS];
	EACH_SUM sums[r][v] = add ? tile[r * VECTORS + v] : splat(0);
	// While this block computes, the next is fetched from memory: in one run if its rows adjoin, which
	// the processor keeps up with best, and else a piece of each row in turn. The last block fetches
	// only itself, since what follows is another task's and would use up bandwidth.
	const int adjoin = a.row == length;
	const int64_t next = a.count > height ? height * a.row : 0;
	const int64_t stride = adjoin ? height - 1 : a.row, wrap = adjoin ? -1 : next + height * a.row;
	int64_t ahead = next;
	for (const word *at = a.first; length > 0; length--, at += a.step, panel += VECTORS) {
		__builtin_prefetch(at + ahead, 0, 2);
		ahead = ahead + stride == wrap ? next : ahead + stride;
		const word *lower = at + 6 * a.row;
		__asm__("" : "+r"(lower)); // two bases share five offsets; left alone, the compiler spills eleven
		UNROLL for (int pass = 0; pass < PASSES; pass++) {
			if (PASSES > 1) __asm__("" : "+r"(at), "+r"(lower), "+r"(panel)); // each pass loads again: no register is free to keep a word in
			UNROLL for (int r = 0; r < height; r++) {
				words broadcast = (words){0} + (r < 6 ? at : lower)[r % 6 * a.row];
				if (PASSES > 1) IN_A_REGISTER(broadcast);
				UNROLL for (int v = 0; v < vectors; v++) {
					sums[r][v] = dot_pass(sums[r][v], panel[v], broadcast, pass);
					if (PASSES > 1) IN_A_REGISTER(sums[r][v]);
				}
			}
		}
	}
	EACH_SUM tile[r * VECTORS + v] = sums[r][v];
}

// Like multiply_block, for 12 rows that adjoin and one or two vectors, as in decoding. A word then serves so few
// products that the instructions around them count. So it takes four words a turn, from three bases.
INLINE void multiply_narrow_block(floats *tile, struct rows a, const words *panel, int add, const int vectors) {
	floats sums[12][2];
	UNROLL for (int r = 0; r < 12; r++)
		UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = add ? tile[r * VECTORS + v] : splat(0);
	const int64_t row = a.row;
	const word *bases[3] = {a.first, a.first + 4 * row, a.first + 8 * row}, *ahead = a.count > 12 ? a.first + 12 * row : a.first;
	for (const words *end = panel + row * VECTORS; panel < end; panel += 4 * VECTORS, ahead += 4 * 12) {
		__asm__("" : "+r"(bases[0]), "+r"(bases[1]), "+r"(bases[2]));
		UNROLL for (int w = 0; w < 4; w++) {
			if (w < 3) __builtin_prefetch(ahead + 16 * w, 0, 2);
			UNROLL for (int r = 0; r < 12; r++) {
				const word *at = bases[r / 4] + r % 4 * row + w;
				if (vectors == 1) sums[r][0] = dot_word(sums[r][0], panel[w * VECTORS], at);
				else UNROLL for (int v = 0; v < 2; v++) sums[r][v] = dot(sums[r][v], panel[w * VECTORS + v], (words){0} + *at);
			}
		}
		UNROLL for (int i = 0; i < 3; i++) bases[i] += 4;
	}
	UNROLL for (int r = 0; r < 12; r++)
		UNROLL for (int v = 0; v < vectors; v++) tile[r * VECTORS + v] = sums[r][v];
}

// A function of its own, since within multiply the compiler runs out of registers.
FUNCTION void multiply_narrow(floats *tile, struct rows a, const words *panel, int add, int vectors) {
	if (vectors == 1) multiply_narrow_block(tile, a, panel, add, 1);
	else multiply_narrow_block(tile, a, panel, add, 2);
}

INLINE void multiply_vectors(floats *tile, struct rows a, const words *panel, int64_t length, int add, const int vectors) {
#define BLOCKS_OF(height) \
	for (; a.count >= height; a.count -= height, a.first += height * a.row, tile += height * VECTORS) \
		multiply_block(tile, a, panel, length, add, height, vectors)
	if (BITS == 512 && vectors <= 2 && a.step == 1 && a.row == length && length % 4 == 0)
		for (; a.count >= 12; a.count -= 12, a.first += 12 * a.row, tile += 12 * VECTORS) multiply_narrow(tile, a, panel, add, vectors);
	if (2 * vectors <= VECTORS) BLOCKS_OF(12); // enough sums to hide the latency of dot
	BLOCKS_OF(6);
	BLOCKS_OF(4);
	BLOCKS_OF(1);
}

// Sets tile[r][lane] to the sum over depth of a[r][k]·panel[k][lane], or adds that to it.
FUNCTION void multiply(floats *tile, struct rows a, const words *panel, int64_t lanes, int64_t depth, int add) {
	int64_t length = pieces(depth, PER_WORD);
	WITH_VECTORS_FOR(lanes, multiply_vectors, tile, a, panel, length, add);
}

// The same for a[depth][count], which it packs into spare, a panel of that depth.
INLINE void multiply_transposed(floats *tile, const element *a, int64_t stride, int64_t count, const words *panel, int64_t lanes, int64_t depth, int add, words *spare) {
	// In f32, rows as short as an adapter's rank are read in place, since packing would only copy them.
	if (!BF16 && stride <= PANEL) return multiply(tile, (struct rows){(const word *)a, count, 1, stride}, panel, lanes, depth, add);
	for (int64_t r = 0; r < count; r += PANEL) {
		const int64_t rows = least(PANEL, count - r);
		pack_along(spare, a + r, stride, rows, depth);
		multiply(tile + r * VECTORS, packed_rows(spare, rows), panel, lanes, depth, add);
	}
}

// A vector of a row's elements, from the k-th on. If it widens them, the row is of bf16 and the operands are in f32.
INLINE words load_operands(const void *row, int64_t k, int64_t left, const int widens) {
	return widens ? (words)load_bf16((const uint16_t *)row + k, left) : load_words((const element *)row + k, left / PER_WORD);
}

// Multiplies x by each of LANES rows, for when there are too few x to fill a panel. Each row gets a vector of
// partial sums. It prefetches LANES rows at ahead, unless that is NULL.
INLINE floats dot_rows(const element *x, const void *const *rows, int64_t depth, const char *ahead, const int widens) {
	const int64_t bytes = widens ? 2 : sizeof(element);
	words sums[LANES];
	UNROLL for (int r = 0; r < LANES; r++) sums[r] = (words){0};
	int64_t k = 0;
	for (; k + LANES * PER_WORD <= depth; k += LANES * PER_WORD) {
		UNROLL for (int r = 0; r < LANES; r++) {
			const int64_t offset = r * LANES * PER_WORD * bytes;
			if (ahead && offset % 64 == 0) __builtin_prefetch(ahead + k * LANES * bytes + offset);
			sums[r] = (words)dot((floats)sums[r], *(const words *)(x + k), load_operands(rows[r], k, LANES * PER_WORD, widens));
		}
	}
	if (k < depth) {
		words rest = load_words(x + k, (depth - k) / PER_WORD);
		UNROLL for (int r = 0; r < LANES; r++) sums[r] = (words)dot((floats)sums[r], rest, load_operands(rows[r], k, depth - k, widens));
	}
	return lane_sums(sums);
}

// Writes a tile to to[count][lanes], plus base, which has the same layout, unless that is NULL.
FUNCTION void unpack_along(struct view to, const float *base, int64_t stride, const floats *tile, int64_t count, int64_t lanes) {
	for (int64_t r = 0; r < count; r++) {
		for (int64_t lane = 0; lane < lanes; lane += LANES) {
			floats x = tile[r * VECTORS + lane / LANES];
			__builtin_prefetch(from_index(to, (r + 8) * stride + lane).data);
			if (base) x += load_floats(base + r * stride + lane, lanes - lane);
			store_any(to, r * stride + lane, x, lanes - lane);
		}
	}
}

// Transposes as many of a tile's rows as fill a vector of elements. Narrowing them first halves the shuffles.
INLINE void unpack_narrow_block(element *to, int64_t stride, const floats *tile) {
	words block[LANES];
	UNROLL for (int i = 0; i < LANES; i++) block[i] = narrow_pair(tile[2 * i * VECTORS], tile[(2 * i + 1) * VECTORS]);
	transpose(block);
	UNROLL for (int i = 0; i < LANES; i++) *(words *)(to + i * stride) = block[i];
}

INLINE void unpack_wide_block(float *to, const float *base, int64_t stride, const floats *tile) {
	words block[LANES];
	UNROLL for (int i = 0; i < LANES; i++) block[i] = (words)tile[i * VECTORS];
	transpose(block);
	UNROLL for (int i = 0; i < LANES; i++) {
		floats x = (floats)block[i];
		__builtin_prefetch(to + i * stride + 2 * LANES); // the rows are too many for the processor to follow
		if (base) __builtin_prefetch(base + i * stride + 2 * LANES);
		if (base) x += *(const floats *)(base + i * stride);
		*(floats *)(to + i * stride) = x;
	}
}

// Like unpack_along, but to to[lanes][count].
FUNCTION void unpack_across(struct view to, const float *base, int64_t stride, const floats *tile, int64_t count, int64_t lanes) {
	for (int64_t lane = 0; lane < lanes; lane += LANES) {
		int64_t r = 0;
		const int whole = lanes - lane >= LANES;
		for (; BF16 && whole && to.narrow && !base && r + 2 * LANES <= count; r += 2 * LANES)
			unpack_narrow_block((element *)to.data + lane * stride + r, stride, tile + r * VECTORS + lane / LANES);
		for (; whole && !to.narrow && r + LANES <= count; r += LANES)
			unpack_wide_block((float *)to.data + lane * stride + r, base ? base + lane * stride + r : NULL, stride, tile + r * VECTORS + lane / LANES);
		for (; r < count; r += LANES) { // the edges, and a narrow result with a base
			words block[LANES];
			UNROLL for (int i = 0; i < LANES; i++) block[i] = (words)tile[least(r + i, count - 1) * VECTORS + lane / LANES];
			transpose(block);
			for (int i = 0; i < least(LANES, lanes - lane); i++) {
				int64_t at = (lane + i) * stride + r;
				floats x = (floats)block[i];
				if (base) x += load_floats(base + at, count - r);
				store_any(to, at, x, count - r);
			}
		}
	}
}
