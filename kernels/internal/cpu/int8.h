// Matmuls of two int8 operands, both laid out as kernels/quantize.go says. A block's products are summed
// exactly, in integers, and then scaled. An instruction multiplies four bytes a lane, where bf16's multiplies two.

#define CODE_WORDS (QUANTIZED_BLOCK / 4)
#define BLOCK_WORDS (1 + CODE_WORDS) // the scale comes first

// The instructions multiply unsigned bytes by signed ones. dot_signed moves w's signs to x for that.
// VNNI is faster, and takes w + 128 instead. Its sums must start at minus 128 times the sum of x.
#define PLUS_128 0x80808080
#if BITS == 512
INLINE ints dot_signed(words w, words x) {
	__m512i signed_x = _mm512_mask_sub_epi8((__m512i)x, _mm512_movepi8_mask((__m512i)w), _mm512_setzero_si512(), (__m512i)x);
	return (ints)_mm512_madd_epi16(_mm512_maddubs_epi16(_mm512_abs_epi8((__m512i)w), signed_x), _mm512_set1_epi16(1));
}
// In assembly, since the intrinsic would make all that inlines it need VNNI.
INLINE ints dot_vnni(ints sum, words w, words x) {
	__asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(w ^ PLUS_128), "v"(x));
	return sum;
}
#else
INLINE ints dot_signed(words w, words x) {
	__m256i signed_x = _mm256_sign_epi8((__m256i)x, (__m256i)w);
	return (ints)_mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)w), signed_x), _mm256_set1_epi16(1));
}
INLINE ints dot_vnni(ints sum, words w, words x) { __builtin_unreachable(); }
#endif

// The tokens' side of a matmul: a panel of their blocks, and where each block's sums start.
struct int8_panel {
	const words *codes;
	const ints *starts;
	int64_t blocks;
};

INLINE void multiply_int8_block(floats *tile, struct rows weights, struct int8_panel panel, const int height, const int vectors, const int vnni) {
	for (int64_t b = 0; b < panel.blocks; b++) {
		const word *block = weights.first + b * BLOCK_WORDS;
		const words *scales = panel.codes + b * BLOCK_WORDS * VECTORS, *codes = scales + VECTORS;
		ints sums[12][VECTORS];
		UNROLL for (int r = 0; r < height; r++)
			UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vnni ? panel.starts[b * VECTORS + v] : (ints){0};
		const word *ahead = weights.first + 3 * height * weights.row + b * BLOCK_WORDS * height;
		for (const word *at = block + 1; at < block + BLOCK_WORDS; at++, codes += VECTORS, ahead += height) {
			__builtin_prefetch(ahead, 0, 2);
			const word *lower = at + 6 * weights.row;
			__asm__("" : "+r"(lower)); // as in multiply_block
			UNROLL for (int r = 0; r < height; r++) {
				words broadcast = (words){0} + (r < 6 ? at : lower)[r % 6 * weights.row];
				UNROLL for (int v = 0; v < vectors; v++) {
					if (vnni) sums[r][v] = dot_vnni(sums[r][v], broadcast, codes[v]);
					else sums[r][v] += dot_signed(broadcast, codes[v]);
				}
			}
		}
		UNROLL for (int r = 0; r < height; r++)
			UNROLL for (int v = 0; v < vectors; v++)
				tile[r * VECTORS + v] += __builtin_convertvector(sums[r][v], floats) * (floats)scales[v] * scale_of(block + r * weights.row);
	}
}

INLINE void multiply_int8_vectors(floats *tile, struct rows weights, struct int8_panel panel, const int vnni, const int vectors) {
#define INT8_BLOCKS_OF(height) \
	for (; weights.count >= height; weights.count -= height, weights.first += height * weights.row, tile += height * VECTORS) \
		multiply_int8_block(tile, weights, panel, height, vectors, vnni)
	if (vnni && 2 * vectors <= VECTORS) INT8_BLOCKS_OF(12);
	if (vnni) INT8_BLOCKS_OF(6);
	INT8_BLOCKS_OF(4); // dot_signed needs more registers of its own
	INT8_BLOCKS_OF(1);
}

// Sets tile[r][lane] to the product of a row of weights and a token of x, for some of each, or adds that to it.
// The panel holds a stretch of those tokens at a time, and starts a vector for each block of it.
FUNCTION void multiply_int8(floats *tile, const struct array *weights, int64_t row, int64_t rows, const struct array *x, int64_t lane, int64_t lanes,
		int add, int vnni, words *panel, ints *starts, int64_t panel_words) {
	const int64_t blocks = x->size[1], row_words = blocks * BLOCK_WORDS, stretch = panel_words / BLOCK_WORDS;
	vnni &= BITS == 512;
	if (!add) memset(tile, 0, rows * PANEL_BYTES);
	for (int64_t first = 0; first < blocks; first += stretch) {
		struct int8_panel packed = {panel, starts, least(stretch, blocks - first)};
		const word *tokens = (const word *)x->data + lane * row_words + first * BLOCK_WORDS;
		pack_across(panel, (const element *)tokens, row_words * PER_WORD, lanes, packed.blocks * BLOCK_WORDS * PER_WORD);
		for (int64_t b = 0; vnni && b < packed.blocks; b++) {
			for (int v = 0; v * LANES < lanes; v++) {
				ints excess = {0};
				for (int w = 1; w < BLOCK_WORDS; w++) excess = dot_vnni(excess, (words){0}, panel[(b * BLOCK_WORDS + w) * VECTORS + v]);
				starts[b * VECTORS + v] = -excess;
			}
		}
		struct rows stored = {(const word *)weights->data + row * row_words + first * BLOCK_WORDS, rows, row_words, 1};
		if (vnni) WITH_VECTORS_FOR(lanes, multiply_int8_vectors, tile, stored, packed, 1);
		else WITH_VECTORS_FOR(lanes, multiply_int8_vectors, tile, stored, packed, 0);
	}
}

// Multiplies one token of x by each of up to LANES rows of weights, for when there are too few tokens to fill a panel.
INLINE floats dot_int8_rows(const struct array *x, int64_t token, const struct array *weights, int64_t row, int64_t count) {
	const int64_t blocks = weights->size[1], ahead = 32 * BLOCK_WORDS;
	const word *block = (const word *)weights->data + row * blocks * BLOCK_WORDS;
	floats totals = splat(0);
	for (int r = 0; r < count; r++) {
		const word *other = (const word *)x->data + token * blocks * BLOCK_WORDS;
		floats sum = splat(0);
		for (int64_t b = 0; b < blocks; b++, block += BLOCK_WORDS, other += BLOCK_WORDS) {
			__builtin_prefetch(block + ahead);
			ints dots = {0};
			UNROLL for (int w = 1; w < BLOCK_WORDS; w += LANES) dots += dot_signed(*(const words *)(block + w), *(const words *)(other + w));
			sum += __builtin_convertvector(dots, floats) * (scale_of(block) * scale_of(other));
		}
		totals[r] = lane_sum(sum);
	}
	return totals;
}
