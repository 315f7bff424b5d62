// A running softmax over keys, for a panel of queries. Each query has a lane, so no sum or maximum
// ever crosses lanes, and no more than KEYS keys have scores at once.

#define KEYS 192
#define MASKED -1e30f // finite, so that a query which has seen nothing yet gives no NaN

struct softmax {
	int64_t lanes, width;
	float scale; // of the scores
	floats peak[VECTORS], sum[VECTORS];
	words *queries, *weights, *spare; // panels
	floats *scores;                   // [KEYS][PANEL]
	floats *mix;                      // [width][PANEL]: the values so far, weighted
	int started;
};

INLINE size_t softmax_bytes(int64_t width) { return (3 * width + 3 * KEYS) * PANEL_BYTES; }

// Queries are [lanes][width].
INLINE void start_softmax(struct softmax *s, char **scratch, const element *queries, int64_t lanes, int64_t width, float scale) {
	*s = (struct softmax){lanes, width, scale};
	s->queries = take(scratch, width * PANEL_BYTES);
	s->mix = take(scratch, width * PANEL_BYTES);
	s->weights = take(scratch, KEYS * PANEL_BYTES);
	s->spare = take(scratch, (KEYS + width) * PANEL_BYTES);
	s->scores = take(scratch, KEYS * PANEL_BYTES);
	for (int v = 0; v < VECTORS; v++) s->peak[v] = splat(MASKED);
	pack_across(s->queries, queries, width, lanes, width);
}

// Fills up one vector of a tile's rows, from count to a multiple of CHAINS.
INLINE void pad_chains(floats *tile, int64_t count, float value) {
	for (int64_t k = count; k % CHAINS; k++) tile[k * VECTORS] = splat(value);
}

// Writes CHAINS keys' weights to one vector of a panel's rows.
INLINE void store_weights(words *panel, const floats *weights) {
	UNROLL for (int c = 0; c < CHAINS; c += PER_WORD) panel[c / PER_WORD * VECTORS] = word_of(weights[c], weights[c + BF16]);
}

// Takes in the scores of count keys, and leaves their weights.
FUNCTION void absorb(struct softmax *s, int64_t count) {
	const float scale = s->scale;
	for (int v = 0; v * LANES < s->lanes; v++) {
		floats *scores = s->scores + v, x[CHAINS], peak = s->peak[v], sum = splat(0);
		words *weights = s->weights + v;
		pad_chains(scores, count, -INFINITY);
		for (int64_t k = 0; k < count; k += 4)
			peak = larger(larger(larger(scores[k * VECTORS], scores[(k + 1) * VECTORS]), larger(scores[(k + 2) * VECTORS], scores[(k + 3) * VECTORS])), peak);
		for (int64_t k = 0; k < count; k += CHAINS) {
			STEP(CHAINS, x, (scores[(k + c) * VECTORS] - peak) * scale)
			exponentials(x, CHAINS);
			UNROLL for (int c = 0; c < CHAINS; c++) sum += x[c];
			store_weights(weights + k / PER_WORD * VECTORS, x);
		}
		floats shrink = exponential((s->peak[v] - peak) * scale);
		if (s->started && lane_max(peak - s->peak[v]) > 0)
			for (int64_t d = 0; d < s->width; d++) s->mix[d * VECTORS + v] *= shrink;
		s->sum[v] = s->sum[v] * shrink + sum;
		s->peak[v] = peak;
	}
}

// Adds values [count][width], weighted by its weights, to the mix of each of s[panels]. They share the packing of the values.
INLINE void mix_in(struct softmax *s, int64_t panels, struct view values, int64_t count) {
	struct softmax *end = s + panels;
	for (int64_t d = 0; d < s->width; d += PANEL) {
		const struct rows transposed = packed_rows(s->spare, least(PANEL, s->width - d));
		pack_stored(s->spare, from_index(values, d), s->width, transposed.count, count);
		for (struct softmax *each = s; each < end; each++) multiply(each->mix + d * VECTORS, transposed, each->weights, each->lanes, count, each->started);
	}
	for (struct softmax *each = s; each < end; each++) each->started = 1;
}

// Writes each query's log of the denominator and, unless mix has no data, its mean value to mix[lanes][width].
FUNCTION void finish_softmax(struct softmax *s, float *log_sums, struct view mix) {
	for (int64_t q = 0; q < s->lanes; q++) log_sums[q] = s->peak[q / LANES][q % LANES] * s->scale + logf(s->sum[q / LANES][q % LANES]);
	if (!mix.data) return;
	for (int v = 0; v * LANES < s->lanes; v++) {
		floats inverse = 1 / s->sum[v];
		for (int64_t d = 0; d < s->width; d++) s->mix[d * VECTORS + v] *= inverse;
	}
	unpack_across(mix, NULL, s->width, s->mix, s->width, s->lanes);
}
