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

// Adds values, weighted by its weights, to the mix of each of s[panels]. They share the packing of the values.
INLINE void mix_in(struct softmax *s, int64_t panels, const element *values, int64_t stride, int64_t count) {
	struct softmax *end = s + panels;
	for (struct softmax *each = s; each < end; each++) pack_along(each->weight_panel, each->weights, PANEL, each->lanes, count);
	for (int64_t d = 0; d < s->width; d += PANEL) {
		struct rows transposed = transposed_rows(s->spare, values + d, stride, least(PANEL, s->width - d), count);
		for (struct softmax *each = s; each < end; each++) multiply(each->mix + d * VECTORS, transposed, each->weight_panel, each->lanes, count, each->started);
	}
	for (struct softmax *each = s; each < end; each++) each->started = 1;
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
	if (values) mix_in(s, 1, values, stride, count);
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

// A task takes this many tokens however narrow a panel is, because it reads and packs its whole part of the embedding.
#define VOCABULARY_TOKENS 64

// The output head is attention whose keys and values are both the embedding. The vocabulary is
// cut into parts, for more tasks; the caller joins them.
//
//   in:  hidden [t, w], embedding [v, w]
//   out: log of the denominator [parts, t], and optionally the mean embedding [parts, t, w]
FUNCTION void vocabulary_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	int64_t tokens = call->in[0]->size[0], width = call->in[0]->size[1], vocabulary = call->in[1]->size[0], parts = call->out[0]->size[0];
	int64_t groups = pieces(tokens, VOCABULARY_TOKENS), part = task / groups, first = task % groups * VOCABULARY_TOKENS;
	int64_t panels = pieces(least(VOCABULARY_TOKENS, tokens - first), PANEL);
	int mixes = call->outputs > 1;
	struct softmax s[VOCABULARY_TOKENS / PANEL];
	for (int64_t p = 0; p < panels; p++) {
		int64_t token = first + p * PANEL;
		start_softmax(&s[p], &scratch, (const element *)call->in[0]->data + token * width, width, least(PANEL, tokens - token), width);
	}
	for (int64_t id = part * vocabulary / parts, end = (part + 1) * vocabulary / parts; id < end; id += KEYS) {
		const element *rows = (const element *)call->in[1]->data + id * width;
		int64_t count = least(KEYS, end - id);
		for (int64_t p = 0; p < panels; p++) {
			score_keys(&s[p], rows, width, count);
			absorb(&s[p], NULL, width, count);
		}
		if (mixes) mix_in(s, panels, rows, width, count);
	}
	for (int64_t p = 0; p < panels; p++) {
		int64_t at = part * tokens + first + p * PANEL;
		finish_softmax(&s[p], (float *)call->out[0]->data + at, 1, wide_view(mixes ? (float *)call->out[1]->data + at * width : NULL), width);
	}
}

FUNCTION void vocabulary_softmax(struct call *call) {
	int64_t tasks = call->out[0]->size[0] * pieces(call->in[0]->size[0], VOCABULARY_TOKENS);
	run_tasks(call, vocabulary_task, NULL, tasks, VOCABULARY_TOKENS / PANEL * softmax_bytes(call->in[0]->size[1]));
}
