// Attention of one row's few queries, which would leave most of a panel's lanes idle. Here the lanes
// hold keys while it scores, and a value's dimensions while it mixes. Keys are taken oldest first, so
// the result does not depend on where a ring buffer starts.

#define ROW_QUERIES (BITS == 512 ? 4 : 3) // whose sums share the registers
#define ROW_KEYS (BITS == 512 ? 1 : 2)    // scored together. AVX2 has no registers to keep the queries in, so keys share their loads
#define MIXED_VECTORS 4                   // of a value, in one pass over the keys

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

// What is left to prefetch of a context. At and size are in bytes.
struct unfetched {
	const char *keys, *values;
	int64_t at, size, lines;
};

INLINE struct unfetched all_of(const struct context *c, int64_t width) {
	const int64_t bytes = width * cached_size(c->keys);
	return (struct unfetched){c->keys.data, c->values.data, c->seen.first * bytes, c->seen.columns * bytes, c->seen.count * bytes / 64};
}

// A stretch is too short for the processor to foresee, so the next task's two are prefetched, evenly over this task's time.
struct prefetcher {
	struct unfetched first, second;
	int64_t lines_per_vector; // of keys that this task reads
};

INLINE void prefetch_lines(struct prefetcher *p, int64_t lines) {
	if (p->first.lines == 0) {
		p->first = p->second;
		p->second.lines = 0;
	}
	struct unfetched *u = &p->first;
	for (int64_t i = least(lines, u->lines); i > 0; i--, u->lines--) {
		__builtin_prefetch(u->keys + u->at, 0, 2);
		__builtin_prefetch(u->values + u->at, 0, 2);
		u->at = u->at + 64 < u->size ? u->at + 64 : 0;
	}
}

// Sets each query's vector of partial sums for each of ROW_KEYS keys, which is at sums[query·LANES + key].
INLINE void score_keys(words *sums, const element *query, const struct cached *keys, const int64_t width, const int queries) {
	floats dots[ROW_QUERIES][ROW_KEYS] = {0};
	enum { UNROLLED = 64 / LANES }; // an enum, since GCC expands no macro in this pragma
	_Pragma("GCC unroll UNROLLED") for (int64_t d = 0; d < width; d += LANES * PER_WORD) {
		const int64_t left = (width - d) / PER_WORD;
		words parts[ROW_KEYS];
		UNROLL for (int k = 0; k < ROW_KEYS; k++) parts[k] = keys[k].f16 ? (words)load_cached(keys[k], d, left) : load_words(cached_after(keys[k], d).data, left);
		UNROLL for (int q = 0; q < queries; q++) {
			words query_part = load_words(query + q * width + d, left);
			IN_A_REGISTER(query_part);
			UNROLL for (int k = 0; k < ROW_KEYS; k++) dots[q][k] = dot(dots[q][k], query_part, parts[k]);
		}
	}
	UNROLL for (int q = 0; q < queries; q++)
		UNROLL for (int k = 0; k < ROW_KEYS; k++) sums[q * LANES + k] = (words)dots[q][k];
}

// Sets scores[queries][vectors], which are MASKED past the last key.
INLINE void score_row(floats *scores, const element *restrict query, const struct context *c, struct prefetcher *ahead, const int64_t width, const int queries, const int f16) {
	const struct stretch s = c->seen;
	const struct cached keys = {c->keys.data, f16};
	const int64_t vectors = pieces(s.count, LANES);
	const int64_t lines = pieces(2 * ahead->lines_per_vector, 3 * (LANES / 4)); // scoring takes about two thirds of the time
	const float scale = 1 / sqrtf(width);
	for (int64_t v = 0; v < vectors; v++) {
		words sums[ROW_QUERIES * LANES];
		for (int r = 0; r < LANES; r += ROW_KEYS) {
			if (r % 4 == 0) prefetch_lines(ahead, lines);
			struct cached some[ROW_KEYS];
			UNROLL for (int k = 0; k < ROW_KEYS; k++) some[k] = cached_after(keys, column_of(s, least(v * LANES + r + k, s.count - 1)) * width);
			score_keys(sums + r, query, some, width, queries);
		}
		for (int q = 0; q < queries; q++) {
			words own[LANES];
			UNROLL for (int r = 0; r < LANES; r++) own[r] = sums[q * LANES + r];
			scores[q * vectors + v] = choose(LANE_INDEXES < (int32_t)(s.count - v * LANES), lane_sums(own) * scale, splat(MASKED));
		}
	}
}

// Sets means[queries][width] to the values, weighted by weights[queries][stride] and divided by totals.
INLINE void mix_row(float *means, const float *weights, int64_t stride, const float *totals, const struct context *c, struct prefetcher *ahead, const int64_t width, const int queries, const int f16) {
	const struct stretch s = c->seen;
	const struct cached values = {c->values.data, f16};
	const int64_t span = MIXED_VECTORS * LANES;
	const int64_t lines = pieces(ahead->lines_per_vector, 3 * pieces(width, span) * (LANES / 4));
	for (int64_t d = 0; d < width; d += span) {
		floats sums[ROW_QUERIES][MIXED_VECTORS];
		UNROLL for (int q = 0; q < queries; q++)
			UNROLL for (int v = 0; v < MIXED_VECTORS; v++) sums[q][v] = splat(0);
		const int64_t left = width % span ? width - d : span;
		for (int64_t key = 0; key < s.count; key++) {
			if (key % 4 == 0) prefetch_lines(ahead, lines);
			const struct cached value = cached_after(values, column_of(s, key) * width + d);
			UNROLL for (int v = 0; v < MIXED_VECTORS; v++) {
				floats part = load_cached(value, v * LANES, left - v * LANES);
				IN_A_REGISTER(part);
				UNROLL for (int q = 0; q < queries; q++) {
					sums[q][v] += part * weights[q * stride + key];
					IN_A_REGISTER(sums[q][v]);
				}
			}
		}
		UNROLL for (int q = 0; q < queries; q++)
			UNROLL for (int v = 0; v < MIXED_VECTORS; v++) store_any(wide_view(means), q * width + d + v * LANES, sums[q][v] / totals[q], left - v * LANES);
	}
}

INLINE size_t row_bytes(int64_t columns) { return 4 * ROW_QUERIES * pieces(columns, LANES) * LANES; }

// Turns scores[queries][vectors] into the softmax's numerators.
FUNCTION void weigh_row(floats *scores, int64_t queries, int64_t vectors, float *totals, float *log_sums) {
	for (int64_t q = 0; q < queries; q++) {
		floats *own = scores + q * vectors, peaks = splat(MASKED), sum = splat(0);
		for (int64_t v = 0; v < vectors; v++) peaks = larger(own[v], peaks);
		float peak = lane_max(peaks);
		for (int64_t v = 0; v < vectors; v++) sum += own[v] = exponential(own[v] - peak);
		totals[q] = vectors ? lane_sum(sum) : 1;
		log_sums[q] = peak + logf(totals[q]);
	}
}

INLINE void attend_row_of_width(const element *query, int64_t queries, const struct context *c, struct prefetcher *ahead, float *means, float *log_sums, floats *scores, const int64_t width) {
	const int64_t vectors = pieces(c->seen.count, LANES);
	float totals[ROW_QUERIES];
	UNROLL for (int f16 = 0; f16 <= !BF16; f16++) {
		UNROLL for (int count = 1; count <= ROW_QUERIES; count++) {
			if (count != queries || f16 != c->keys.f16) continue;
			score_row(scores, query, c, ahead, width, count, f16);
			weigh_row(scores, count, vectors, totals, log_sums);
			mix_row(means, (const float *)scores, vectors * LANES, totals, c, ahead, width, count, f16);
		}
	}
}

// Writes the mean value and the log of the denominator of up to ROW_QUERIES queries. With no key they are 0 and MASKED.
// The usual widths are constants, which frees the loops of offsets and checks.
FUNCTION void attend_row(const element *query, int64_t queries, int64_t width, const struct context *c, struct prefetcher *ahead, float *means, float *log_sums, floats *scores) {
	if (width == 64) attend_row_of_width(query, queries, c, ahead, means, log_sums, scores, 64);
	else if (width == 128) attend_row_of_width(query, queries, c, ahead, means, log_sums, scores, 128);
	else attend_row_of_width(query, queries, c, ahead, means, log_sums, scores, width);
}
