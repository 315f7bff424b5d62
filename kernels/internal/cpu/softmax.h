// A running softmax over keys, for a panel of queries. Each query has a lane, so no sum or maximum
// ever crosses lanes, and no more than KEYS keys have scores at once.

#define KEYS 192
#define MASKED -1e30f // finite, so that a query which has seen nothing yet gives no NaN

struct softmax {
	int64_t lanes, width;
	floats peak[VECTORS], sum[VECTORS];
	words *queries, *weight_panel, *spare;
	floats *scores;   // [KEYS][PANEL]
	element *weights; // [KEYS][PANEL]
	floats *mix;      // [width][PANEL]: the values so far, weighted
	int started;
};

INLINE size_t softmax_bytes(int64_t width) { return (3 * width + 4 * KEYS) * PANEL_BYTES; }

INLINE void start_softmax(struct softmax *s, char **scratch, const element *queries, int64_t stride, int64_t lanes, int64_t width) {
	*s = (struct softmax){lanes, width};
	s->queries = take(scratch, width * PANEL_BYTES), s->mix = take(scratch, width * PANEL_BYTES);
	s->weight_panel = take(scratch, KEYS * PANEL_BYTES), s->spare = take(scratch, (KEYS + width) * PANEL_BYTES);
	s->scores = take(scratch, KEYS * PANEL_BYTES), s->weights = take(scratch, KEYS * PANEL_BYTES);
	for (int v = 0; v < VECTORS; v++) s->peak[v] = splat(MASKED);
	pack_across(s->queries, queries, stride, lanes, width);
}

INLINE void score_keys(struct softmax *s, const element *keys, int64_t stride, int64_t count) {
	multiply(s->scores, stored_rows(keys, count, stride), s->queries, s->lanes, s->width, 0);
}

// Adds values, weighted by s->weights, to the mix.
INLINE void mix_in(struct softmax *s, const element *values, int64_t stride, int64_t count) {
	pack_along(s->weight_panel, s->weights, PANEL, s->lanes, count);
	multiply_transposed(s->mix, values, stride, s->width, s->weight_panel, s->lanes, count, s->started, s->spare);
	s->started = 1;
}

// Takes in the scores of count keys, and their values unless those are NULL.
FUNCTION void absorb(struct softmax *s, const element *values, int64_t stride, int64_t count) {
	for (int v = 0; v * LANES < s->lanes; v++) {
		floats peak = s->peak[v], sum = splat(0);
		for (int64_t k = 0; k < count; k++) peak = larger(s->scores[k * VECTORS + v], peak);
		for (int64_t k = 0; k < count; k++) {
			floats weight = exponential(s->scores[k * VECTORS + v] - peak);
			sum += weight;
			store_narrow(s->weights + k * PANEL + v * LANES, weight);
		}
		floats shrink = exponential(s->peak[v] - peak);
		if (s->started && lane_max(peak - s->peak[v]) > 0)
			for (int64_t d = 0; d < s->width; d++) s->mix[d * VECTORS + v] *= shrink;
		s->sum[v] = s->sum[v] * shrink + sum, s->peak[v] = peak;
	}
	if (values) mix_in(s, values, stride, count);
}

// Writes each query's log of the denominator and, unless mix has no data, its mean value.
FUNCTION void finish_softmax(struct softmax *s, float *log_sum, int64_t log_sum_stride, struct view mix, int64_t mix_stride) {
	for (int64_t q = 0; q < s->lanes; q++) log_sum[q * log_sum_stride] = s->peak[q / LANES][q % LANES] + logf(s->sum[q / LANES][q % LANES]);
	if (!mix.data) return;
	for (int v = 0; v * LANES < s->lanes; v++) {
		floats inverse = 1 / s->sum[v];
		for (int64_t d = 0; d < s->width; d++) s->mix[d * VECTORS + v] *= inverse;
	}
	unpack_across(mix, NULL, mix_stride, s->mix, s->width, s->lanes);
}

// The output head is attention whose keys and values are both the embedding. The vocabulary is
// cut into parts, for more tasks; the caller joins them.
//
//   in:  hidden [t, w], embedding [v, w]
//   out: log of the denominator [parts, t], and optionally the mean embedding [parts, t, w]
FUNCTION void vocabulary_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	int64_t tokens = call->in[0]->size[0], width = call->in[0]->size[1], vocabulary = call->in[1]->size[0], parts = call->out[0]->size[0];
	int64_t part = task / pieces(tokens, PANEL), token = task % pieces(tokens, PANEL) * PANEL, at = part * tokens + token;
	int mixes = call->outputs > 1;
	struct softmax s;
	start_softmax(&s, &scratch, (const element *)call->in[0]->data + token * width, width, least(PANEL, tokens - token), width);
	for (int64_t id = part * vocabulary / parts, end = (part + 1) * vocabulary / parts; id < end; id += KEYS) {
		const element *rows = (const element *)call->in[1]->data + id * width;
		score_keys(&s, rows, width, least(KEYS, end - id));
		absorb(&s, mixes ? rows : NULL, width, least(KEYS, end - id));
	}
	finish_softmax(&s, (float *)call->out[0]->data + at, 1, wide_view(mixes ? (float *)call->out[1]->data + at * width : NULL), width);
}

FUNCTION void vocabulary_softmax(struct call *call) {
	run_tasks(call, vocabulary_task, NULL, call->out[0]->size[0] * pieces(call->in[0]->size[0], PANEL), softmax_bytes(call->in[0]->size[1]));
}
