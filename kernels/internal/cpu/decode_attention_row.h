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

// Sets means[queries][width] to the values, weighted by weights[queries][stride] and divided by totals.
INLINE void mix_row(float *means, const float *weights, int64_t stride, const float *totals, const element *values, struct stretch s, int64_t width, const int queries) {
	for (int64_t d = 0; d < width; d += PANEL) {
		floats sums[ROW_QUERIES][VECTORS] = {0};
		for (int64_t key = 0; key < s.count; key++) {
			const element *value = values + column_of(s, key) * width + d;
			UNROLL for (int v = 0; v < VECTORS; v++) {
				floats part = load_widened(value + v * LANES, width - d - v * LANES);
				UNROLL for (int q = 0; q < queries; q++) sums[q][v] += part * weights[q * stride + key];
			}
		}
		UNROLL for (int q = 0; q < queries; q++)
			UNROLL for (int v = 0; v < VECTORS; v++) store_any(wide_view(means), q * width + d + v * LANES, sums[q][v] / totals[q], width - d - v * LANES);
	}
}

INLINE size_t row_bytes(int64_t columns) { return 4 * ROW_QUERIES * pieces(columns, LANES) * LANES; }

// Writes the mean value and the log of the denominator of up to ROW_QUERIES queries. With no key they are 0 and MASKED.
FUNCTION void attend_row(const element *query, int64_t queries, int64_t width, const element *keys, const element *values, struct stretch s, float *means, float *log_sums, char *scratch) {
	const int64_t vectors = pieces(s.count, LANES), line = 64 / sizeof(element);
	const float scale = 1 / sqrtf(width);
	floats *scores = (floats *)scratch; // [queries][vectors]
	for (int64_t v = 0; v < vectors; v++) {
		const element *rows[LANES];
		for (int r = 0; r < LANES; r++) {
			int64_t at = column_of(s, least(v * LANES + r, s.count - 1)) * width;
			rows[r] = keys + at;
			// The stretches are too short for the processor to foresee.
			for (int64_t d = 0; d < width; d += line) __builtin_prefetch(keys + at + 2 * LANES * width + d), __builtin_prefetch(values + at + d, 0, 2);
		}
		for (int64_t q = 0; q < queries; q++)
			scores[q * vectors + v] = choose(LANE_INDEXES < (int32_t)(s.count - v * LANES), dot_rows(query + q * width, rows, width, 0) * scale, splat(MASKED));
	}

	float totals[ROW_QUERIES];
	for (int64_t q = 0; q < queries; q++) {
		floats *own = scores + q * vectors, peaks = splat(MASKED), sum = splat(0);
		for (int64_t v = 0; v < vectors; v++) peaks = larger(own[v], peaks);
		float peak = lane_max(peaks);
		for (int64_t v = 0; v < vectors; v++) sum += own[v] = exponential(own[v] - peak);
		totals[q] = s.count ? lane_sum(sum) : 1;
		log_sums[q] = peak + logf(totals[q]);
	}
	UNROLL for (int count = 1; count <= ROW_QUERIES; count++)
		if (count == queries) mix_row(means, (const float *)scores, vectors * LANES, totals, values, s, width, count);
}
