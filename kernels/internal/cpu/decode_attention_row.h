// Attention of one row's few queries, which would leave most of a panel's lanes idle. Here the lanes
// hold keys while it scores, and a value's dimensions while it mixes. Keys are taken oldest first, so
// the result does not depend on where a ring buffer starts.

#define ROW_QUERIES (BITS == 512 ? 4 : 3) // whose sums share the registers

// The keys that a row sees: count columns from first on, around the ring.
struct stretch {
	int64_t first, count, columns;
};

INLINE struct stretch visible_keys(const int32_t *ages, int64_t columns, int32_t window) {
	floats count = splat(0), oldest = splat(-1), age_zero = splat(-1); // floats hold these exactly
	for (int32_t at = 0; at < columns; at += LANES) {
		ints age = (ints)load_words(ages + at, columns - at), column = LANE_INDEXES + at;
		ints visible = (column < (int32_t)columns) & (age >= 0) & (age < (window ? window : INT32_MAX));
		count += choose(visible, splat(1), splat(0));
		oldest = larger(oldest, choose(visible, __builtin_convertvector(age, floats), splat(-1)));
		age_zero = larger(age_zero, choose(visible, __builtin_convertvector(column + age, floats), splat(-1)));
	}
	return (struct stretch){(int64_t)(lane_max(age_zero) - lane_max(oldest)) % columns, lane_sum(count), columns};
}

INLINE int64_t column_of(struct stretch s, int64_t key) { return s.first + key - (s.first + key < s.columns ? 0 : s.columns); }

// One head of a slot in a cache, as far as a row sees it.
struct context {
	struct cached keys, values;
	struct stretch seen;
};

// A stretch is too short for the processor to foresee, so the next one is prefetched a few lines at a time.
struct prefetcher {
	const char *array;
	int64_t at, size, lines, lines_per_call; // at and size are in bytes
};

INLINE struct prefetcher prefetch_over(struct cached array, struct stretch s, int64_t width, int64_t calls) {
	const int64_t bytes = width * cached_size(array), lines = s.count * bytes / 64;
	return (struct prefetcher){array.data, s.first * bytes, s.columns * bytes, lines, calls ? pieces(lines, calls) : 0};
}

INLINE void prefetch_some(struct prefetcher *p) {
	for (int64_t i = least(p->lines_per_call, p->lines); i > 0; i--, p->lines--) {
		__builtin_prefetch(p->array + p->at, 0, 2);
		p->at = p->at + 64 < p->size ? p->at + 64 : 0;
	}
}

// Sets scores[queries][vectors], which are MASKED past the last key.
INLINE void score_row(floats *scores, const element *query, int64_t queries, const struct context *c, const struct context *next, element *spare, const int64_t width) {
	const struct stretch s = c->seen;
	const int64_t vectors = pieces(s.count, LANES);
	const float scale = 1 / sqrtf(width);
	struct prefetcher ahead = prefetch_over(next->keys, next->seen, width, vectors * queries);
	for (int64_t v = 0; v < vectors; v++) {
		const element *keys = spare;
		const void *rows[LANES];
		if (column_of(s, v * LANES) + LANES > s.columns) { // they go around the ring's end
			for (int r = 0; r < LANES; r++) copy_from_cache(spare + r * width, cached_after(c->keys, column_of(s, least(v * LANES + r, s.count - 1)) * width), width);
		} else {
			keys = as_elements(cached_after(c->keys, column_of(s, v * LANES) * width), LANES * width, spare);
		}
		UNROLL for (int r = 0; r < LANES; r++) rows[r] = keys + r * width;
		for (int64_t q = 0; q < queries; q++) {
			prefetch_some(&ahead);
			scores[q * vectors + v] = choose(LANE_INDEXES < (int32_t)(s.count - v * LANES), dot_rows(query + q * width, rows, width, NULL, 0) * scale, splat(MASKED));
		}
	}
}

// Sets means[queries][width] to the values, weighted by weights[queries][stride] and divided by totals.
INLINE void mix_row(float *means, const float *weights, int64_t stride, const float *totals, const struct context *c, const struct context *next, const int64_t width, const int queries, const int f16) {
	const struct stretch s = c->seen;
	const struct cached values = {c->values.data, f16};
	struct prefetcher ahead = prefetch_over(next->values, next->seen, width, pieces(width, PANEL) * pieces(s.count, 4));
	for (int64_t d = 0; d < width; d += PANEL) {
		floats sums[ROW_QUERIES][VECTORS];
		UNROLL for (int q = 0; q < queries; q++)
			UNROLL for (int v = 0; v < VECTORS; v++) sums[q][v] = splat(0);
		const int64_t left = width % PANEL ? width - d : PANEL;
		for (int64_t key = 0; key < s.count; key++) {
			if (key % 4 == 0) prefetch_some(&ahead);
			const struct cached value = cached_after(values, column_of(s, key) * width + d);
			UNROLL for (int v = 0; v < VECTORS; v++) {
				floats part = load_cached(value, v * LANES, left - v * LANES);
				UNROLL for (int q = 0; q < queries; q++) sums[q][v] += part * weights[q * stride + key];
			}
		}
		UNROLL for (int q = 0; q < queries; q++)
			UNROLL for (int v = 0; v < VECTORS; v++) store_any(wide_view(means), q * width + d + v * LANES, sums[q][v] / totals[q], left - v * LANES);
	}
}

INLINE size_t row_bytes(int64_t columns, int64_t width) { return 4 * ROW_QUERIES * pieces(columns, LANES) * LANES + LANES * width * sizeof(element) + 64; }

INLINE void attend_row_of_width(const element *query, int64_t queries, const struct context *c, const struct context *next, float *means, float *log_sums, char *scratch, const int64_t width) {
	const int64_t vectors = pieces(c->seen.count, LANES);
	element *spare = take(&scratch, LANES * width * sizeof(element));
	floats *scores = (floats *)scratch;
	score_row(scores, query, queries, c, next, spare, width);

	float totals[ROW_QUERIES];
	for (int64_t q = 0; q < queries; q++) {
		floats *own = scores + q * vectors, peaks = splat(MASKED), sum = splat(0);
		for (int64_t v = 0; v < vectors; v++) peaks = larger(own[v], peaks);
		float peak = lane_max(peaks);
		for (int64_t v = 0; v < vectors; v++) sum += own[v] = exponential(own[v] - peak);
		totals[q] = vectors ? lane_sum(sum) : 1;
		log_sums[q] = peak + logf(totals[q]);
	}
	UNROLL for (int f16 = 0; f16 <= !BF16; f16++)
		UNROLL for (int count = 1; count <= ROW_QUERIES; count++)
			if (count == queries && f16 == c->values.f16) mix_row(means, (const float *)scores, vectors * LANES, totals, c, next, width, count, f16);
}

// Writes the mean value and the log of the denominator of up to ROW_QUERIES queries. With no key they are 0 and MASKED.
// It prefetches the next context. The usual widths are constants, which frees the loops of offsets and checks.
FUNCTION void attend_row(const element *query, int64_t queries, int64_t width, const struct context *c, const struct context *next, float *means, float *log_sums, char *scratch) {
	if (width == 64) attend_row_of_width(query, queries, c, next, means, log_sums, scratch, 64);
	else if (width == 128) attend_row_of_width(query, queries, c, next, means, log_sums, scratch, 128);
	else attend_row_of_width(query, queries, c, next, means, log_sums, scratch, width);
}
