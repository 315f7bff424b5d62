// Vectors. A lane is a 32-bit word, which holds a float, or PER_WORD elements of an operand.
#include <immintrin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#if BITS == 256
#define TARGET "avx2,fma,f16c"
#elif BF16
#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,fma"
#else
#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,fma"
#endif
#define FUNCTION static __attribute__((target(TARGET), noinline))
#define INLINE static inline __attribute__((target(TARGET), always_inline))
// Loops are unrolled once inlining has made their counts constant. Given a number, Clang would unroll before that, and leave arrays of sums in memory.
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 24")
#endif

#define LANES (BITS / 32)
#define PER_WORD (BF16 ? 2 : 1)

typedef float floats __attribute__((vector_size(BITS / 8), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(BITS / 8), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(BITS / 8), aligned(2), may_alias));
typedef uint32_t word __attribute__((aligned(2), may_alias));
typedef double two_floats __attribute__((aligned(4), may_alias));
#if BF16
typedef uint16_t element;
#else
typedef float element;
#endif

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }
INLINE floats splat(float x) { return x - (floats){0}; }
INLINE floats choose(ints mask, floats yes, floats no) { return (floats)((mask & (ints)yes) | (~mask & (ints)no)); }

#if BITS == 512
#define LANE_INDEXES ((ints){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
INLINE floats larger(floats a, floats b) { return _mm512_max_ps(a, b); }
// A bit for each lane of a comparison's result.
INLINE uint32_t lane_bits(ints mask) { return _mm512_movepi32_mask((__m512i)mask); }
INLINE words spread_halves(const void *halves) { return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(halves)); }
INLINE words repeat_eight(const void *eight) { return (words)_mm512_broadcast_i64x4(_mm256_loadu_si256(eight)); }
INLINE floats repeat_two(const float *two) { return (floats)_mm512_set1_pd(*(const two_floats *)two); }
// Picks from 16 floats, by the low four bits of each lane.
INLINE floats look_up(const float *table, words indexes) { return _mm512_permutexvar_ps((__m512i)indexes, _mm512_loadu_ps(table)); }
// Alternates the lanes of a and b, over two vectors.
INLINE void zip(words a, words b, words *into) {
	ints indexes = LANE_INDEXES / 2 + LANE_INDEXES % 2 * LANES;
	into[0] = (words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)indexes, (__m512i)b);
	into[1] = (words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(indexes + LANES / 2), (__m512i)b);
}
#else
#define LANE_INDEXES ((ints){0, 1, 2, 3, 4, 5, 6, 7})
INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE uint32_t lane_bits(ints mask) { return _mm256_movemask_ps((floats)mask); }
INLINE words spread_halves(const void *halves) { return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128(halves)); }
INLINE words repeat_eight(const void *eight) { return *(const words *)eight; }
INLINE floats repeat_two(const float *two) { return (floats)_mm256_set1_pd(*(const two_floats *)two); }
INLINE floats look_up(const float *table, words indexes) {
	floats low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)indexes), high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), (__m256i)indexes);
	return _mm256_blendv_ps(low, high, (floats)(indexes << 28));
}
INLINE void zip(words a, words b, words *into) {
	__m256i low = _mm256_unpacklo_epi32((__m256i)a, (__m256i)b), high = _mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
	into[0] = (words)_mm256_permute2x128_si256(low, high, 0x20);
	into[1] = (words)_mm256_permute2x128_si256(low, high, 0x31);
}
#endif

// Loads each even lane twice over, or each odd one. Compilers would load once and shuffle, and shuffles compete with the multiplications.
INLINE floats repeat_lanes(const floats *from, int odd) {
	floats repeated;
	if (odd) __asm__("vmovshdup %1, %0" : "=v"(repeated) : "m"(*from));
	else __asm__("vmovsldup %1, %0" : "=v"(repeated) : "m"(*from));
	return repeated;
}

// sum + a·b, kept in source order. Compilers otherwise reorder a long run of these, and spill the sums.
INLINE floats add_product_in_order(floats sum, floats a, floats b) {
	__asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
	return sum;
}

// One of the two bf16 in each word.
INLINE floats widen_half(words x, int upper) { return upper ? (floats)(x & 0xffff0000) : (floats)(x << 16); }

// dot_pass, over all its PASSES, adds to each lane of sum the products of the elements in that lane of a and b.
#if !BF16
INLINE floats dot_pass(floats sum, words a, words b, int pass) { return sum + (floats)a * (floats)b; }
#elif BITS == 512
INLINE floats dot_pass(floats sum, words a, words b, int pass) { return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b); }
#else
INLINE floats dot_pass(floats sum, words a, words b, int pass) { return sum + widen_half(a, pass) * widen_half(b, pass); }
#endif

// Rounds to nearest, with ties to even. Each lane has its bf16 in the low bits.
INLINE words round_to_bf16(floats x) { return ((words)x + 0x7fff + ((words)x >> 16 & 1)) >> 16; }

#if BITS == 512 && BF16
INLINE void store_bf16(uint16_t *to, floats x) { _mm256_storeu_si256((void *)to, (__m256i)_mm512_cvtneps_pbh(x)); }
#elif BITS == 512
INLINE void store_bf16(uint16_t *to, floats x) { _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((__m512i)round_to_bf16(x))); }
#else
INLINE void store_bf16(uint16_t *to, floats x) {
	const __m256i rounded = (__m256i)round_to_bf16(x);
	_mm_storeu_si128((void *)to, _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1)));
}
#endif

INLINE void store_narrow(element *to, floats x) {
	if (BF16) store_bf16((uint16_t *)to, x);
	else *(floats *)to = x;
}

// narrow_pair rounds two vectors to bf16, as the lower and the upper half of each word.
// zip_halves alternates the 16-bit halves of a and b, over two vectors.
#if BITS == 512
INLINE void zip_halves(words a, words b, words *into) {
	ints indexes = LANE_INDEXES * 0x10001 + (2 * LANES << 16);
	into[0] = (words)_mm512_permutex2var_epi16((__m512i)a, (__m512i)indexes, (__m512i)b);
	into[1] = (words)_mm512_permutex2var_epi16((__m512i)a, (__m512i)(indexes + LANES * 0x10001), (__m512i)b);
}
#else
INLINE void zip_halves(words a, words b, words *into) {
	__m256i low = _mm256_unpacklo_epi16((__m256i)a, (__m256i)b), high = _mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
	into[0] = (words)_mm256_permute2x128_si256(low, high, 0x20);
	into[1] = (words)_mm256_permute2x128_si256(low, high, 0x31);
}
#endif
#if BITS == 512 && BF16
INLINE words narrow_pair(floats low, floats high) {
	return (words)_mm512_permutexvar_epi16((__m512i)(LANE_INDEXES * 0x10001 + (LANES << 16)), (__m512i)_mm512_cvtne2ps_pbh(high, low));
}
#else
INLINE words narrow_pair(floats low, floats high) {
	uint16_t halves[2][LANES];
	store_bf16(halves[0], low);
	store_bf16(halves[1], high);
	return spread_halves(halves[0]) | spread_halves(halves[1]) << 16;
}
#endif

// Holds a vector in a register at this point. In a loop that needs all of AVX2's 16, the compiler would otherwise
// spill sums to start early, load a vector again for each use, or widen a scalar before its broadcast.
#if BITS == 512
#define IN_A_REGISTER(vector) (void)0
#else
#define IN_A_REGISTER(vector) __asm__ volatile("" : "+x"(vector))
#endif

// AVX2 has no product of bf16, so it takes a pass for each half of a word.
#define PASSES (BF16 && BITS == 256 ? 2 : 1)

INLINE floats dot(floats sum, words a, words b) {
	UNROLL for (int pass = 0; pass < PASSES; pass++) sum = dot_pass(sum, a, b, pass);
	return sum;
}

// Like dot, with one word from memory in every lane. AVX-512 does that in one instruction, which compilers do not find for bf16.
INLINE floats dot_word(floats sum, words a, const word *b) {
#if BITS == 512 && BF16
	__asm__("vdpbf16ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(*b));
	return sum;
#else
	return dot(sum, a, (words){0} + *b);
#endif
}

// The loads and stores take the count that is left in a row, and touch nothing past it.

#if BITS == 512
INLINE words load_bytes(const void *from, int64_t count) { return (words)_mm512_maskz_loadu_epi8(count > 0 ? (1ull << count) - 1 : 0, from); }
#else
FUNCTION words load_bytes(const void *from, int64_t count) {
	words loaded = {0};
	if (count > 0) memcpy(&loaded, from, count);
	return loaded;
}
#endif

INLINE words load_words(const void *from, int64_t left) {
	if (__builtin_expect(left >= LANES, 1)) return *(const words *)from;
	return load_bytes(from, 4 * left);
}

INLINE floats load_floats(const float *from, int64_t left) { return (floats)load_words(from, left); }

// One bf16 to a lane, in its low bits.
INLINE words load_halves(const void *from, int64_t left) {
	if (__builtin_expect(left >= LANES, 1)) return spread_halves(from);
	words few = load_bytes(from, 2 * left);
	return spread_halves(&few);
}

INLINE floats load_bf16(const uint16_t *from, int64_t left) { return (floats)(load_halves(from, left) << 16); }

// One element to a lane, in its low bits.
INLINE words load_elements(const element *from, int64_t left) { return BF16 ? load_halves(from, left) : load_words(from, left); }

INLINE floats load_widened(const element *from, int64_t left) { return (floats)(load_elements(from, left) << 16 * BF16); }

// An array in f32 or, if narrow, in bf16. Where the operands are in f32, only frozen weights and saved activations are narrow.
struct view {
	void *data;
	int narrow;
};

INLINE struct view view_of(const struct array *array) {
	return (struct view){array->data, array->dtype == XLA_BF16};
}

INLINE struct view wide_view(float *data) { return (struct view){data, 0}; }
INLINE struct view elements_view(const element *data) { return (struct view){(void *)data, BF16}; }
INLINE struct view from_index(struct view v, int64_t at) { return (struct view){(char *)v.data + at * (v.narrow ? 2 : 4), v.narrow}; }

INLINE floats load_any(struct view v, int64_t at, int64_t left) {
	if (v.narrow) return load_bf16((const uint16_t *)v.data + at, left);
	return load_floats((const float *)v.data + at, left);
}

// It takes a pointer, since Clang would pass the vector on a stack that it has not aligned.
FUNCTION void store_few(struct view v, const floats *x, int64_t count) {
	uint16_t narrowed[LANES];
	store_bf16(narrowed, *x);
	if (count > 0) memcpy(v.data, v.narrow ? (const void *)narrowed : x, count * (v.narrow ? 2 : 4));
}

INLINE void store_any(struct view v, int64_t at, floats x, int64_t left) {
	if (__builtin_expect(left < LANES, 0)) store_few(from_index(v, at), (floats[]){x}, left);
	else if (v.narrow) store_bf16((uint16_t *)v.data + at, x);
	else *(floats *)((float *)v.data + at) = x;
}

// Zipping the first half of the rows with the second, log2(LANES) times, transposes them.
INLINE void transpose(words rows[LANES]) {
	UNROLL for (int round = 1; round < LANES; round *= 2) {
		words zipped[LANES];
		UNROLL for (int i = 0; i < LANES / 2; i++) zip(rows[i], rows[i + LANES / 2], &zipped[2 * i]);
		UNROLL for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
	}
}

// Combines all lanes, by zipping a vector's halves together until one value is everywhere.
#define ACROSS_LANES(x, combined) \
	UNROLL for (int round = 1; round < LANES; round *= 2) { \
		words halves[2]; \
		zip((words)x, (words)x, halves); \
		floats low = (floats)halves[0], high = (floats)halves[1]; \
		x = combined; \
	} \
	return x[0]
INLINE float lane_sum(floats x) { ACROSS_LANES(x, low + high); }
INLINE float lane_max(floats x) { ACROSS_LANES(x, larger(low, high)); }

// A round of lane_sums: it halves the partial sums of two vectors, which are this many apart.
INLINE words fold_sums(words a, words b, const int apart) {
	words zipped[2];
#if BITS == 512
	zip(a, b, zipped);
#else // the same additions in half the shuffles
	zipped[0] = (words)(apart == 4 ? _mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x20) : _mm256_unpacklo_epi32((__m256i)a, (__m256i)b));
	zipped[1] = (words)(apart == 4 ? _mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x31) : _mm256_unpackhi_epi32((__m256i)a, (__m256i)b));
#endif
	return (words)((floats)zipped[0] + (floats)zipped[1]);
}

// The lane_sum of each of LANES vectors of floats, in a lane each. It overwrites them.
INLINE floats lane_sums(words sums[LANES]) {
	UNROLL for (int round = __builtin_ctz(LANES) - 1; round >= 0; round--) { // the compiler unrolls only a plain count
		const int half = 1 << round;
		UNROLL for (int r = 0; r < LANES / 2; r++)
			if (r < half) sums[r] = fold_sums(sums[r], sums[r + half], half);
	}
	return (floats)sums[0];
}

// A processor looks too little ahead to overlap long chains of arithmetic, so this many are written side by side.
// STEP sets each chain's value in turn, and keeps the compiler from putting them one after another again.
#define CHAINS (BITS / 64)
#define STEP(count, x, value) \
	UNROLL for (int c = 0; c < count; c++) { \
		x[c] = value; \
		__asm__ volatile("" : "+v"(x[c])); \
	}

// Replaces each x, up to 88, by exp(x), as 2^n·exp(r) with |r| ≤ ln(2)/2. Within 3e-7 of the truth, and 0 below −88; NaN stays NaN.
INLINE void exponentials(floats *x, const int count) {
	const float rounder = 0x1.8p23f + 127; // adding it leaves the nearest integer in the low bits, as a float's exponent
	const float coefficients[] = {1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
	floats shifted[CHAINS], series[CHAINS];
	STEP(count, x, larger(splat(-88), x[c]))
	STEP(count, shifted, x[c] * 1.44269504f + rounder)
	STEP(count, x, x[c] - (shifted[c] - rounder) * 0.693145752f - (shifted[c] - rounder) * 1.42860677e-6f)
	STEP(count, series, x[c] * (1.f / 720) + 1.f / 120)
	UNROLL for (int term = 0; term < 5; term++) STEP(count, series, series[c] * x[c] + coefficients[term])
	STEP(count, x, series[c] * (floats)((words)shifted[c] << 23))
}

INLINE floats exponential(floats x) {
	exponentials(&x, 1);
	return x;
}

// Cuts the next aligned piece off a task's scratch memory.
INLINE void *take(char **scratch, size_t bytes) {
	char *piece = *scratch;
	*scratch += (bytes + 63) / 64 * 64;
	return piece;
}
