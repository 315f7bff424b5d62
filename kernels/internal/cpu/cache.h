// Reading and writing the KV cache. It holds elements or, where those are f32 and matmuls are in int16, it holds f16.
// Decoding long samples is bound by reading it, and f16 is about as exact as int16.

#define LARGEST_F16 65504.f

#if BITS == 512
INLINE floats from_f16(const void *halves) { return _mm512_cvtph_ps(_mm256_loadu_si256(halves)); }
INLINE void to_f16(void *halves, floats x) { _mm256_storeu_si256(halves, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
#else
INLINE floats from_f16(const void *halves) { return _mm256_cvtph_ps(_mm_loadu_si128(halves)); }
INLINE void to_f16(void *halves, floats x) { _mm_storeu_si128(halves, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
#endif

// A place in the keys or the values.
struct cached {
	char *data;
	int f16;
};

INLINE int64_t cached_size(struct cached c) { return c.f16 ? 2 : sizeof(element); }
INLINE struct cached cached_after(struct cached c, int64_t count) { return (struct cached){c.data + count * cached_size(c), c.f16}; }
INLINE struct cached cached_at(const struct array *cache, int64_t index) { return cached_after((struct cached){cache->data, !BF16 && cache->dtype == XLA_F16}, index); }

INLINE floats load_cached(struct cached c, int64_t at, int64_t left) {
	const char *from = cached_after(c, at).data;
	if (!c.f16) return load_widened((const element *)from, left);
	if (__builtin_expect(left >= LANES, 1)) return from_f16(from);
	const words few = load_bytes(from, 2 * left);
	return from_f16(&few);
}

INLINE void copy_from_cache(element *to, struct cached from, int64_t count) {
	if (!from.f16) memcpy(to, from.data, count * sizeof(element));
	else for (int64_t i = 0; i < count; i += LANES) store_any(elements_view(to), i, load_cached(from, i, count - i), count - i);
}

// The cache's own memory, or else a copy in spare.
INLINE const element *as_elements(struct cached from, int64_t count, element *spare) {
	if (!from.f16) return (const element *)from.data;
	copy_from_cache(spare, from, count);
	return spare;
}

INLINE void copy_to_cache(struct cached to, const element *from, int64_t count) {
	if (!to.f16) return (void)memcpy(to.data, from, count * sizeof(element));
	for (int64_t i = 0; i < count; i += LANES) {
		const floats x = load_widened(from + i, count - i);
		uint16_t halves[LANES];
		to_f16(halves, -larger(splat(-LARGEST_F16), -larger(splat(-LARGEST_F16), x)));
		if (count - i >= LANES) memcpy(to.data + 2 * i, halves, sizeof halves);
		else memcpy(to.data + 2 * i, halves, 2 * (count - i));
	}
}
