// The backward pass of attention over a prefix tree, for one query head and one panel of tokens at a time.
// Subtrees that no token of the panel descends from are skipped whole.
//
//   in:       query [t, h, g, d], key and value [t, h, d], depths and ends [t]
//   settings: the window, or 0

struct tree_head {
	int64_t tokens, width, heads, query_stride, key_stride, window;
	const element *query, *key, *value;
	const int32_t *depths, *ends;
	float scale;
};

INLINE struct tree_head head_of(const struct call *call, int64_t head) {
	const int64_t *size = call->in[0]->size, width = size[3], key = head / size[2] * width;
	return (struct tree_head){size[0], width, size[1] * size[2], size[1] * size[2] * width, size[1] * width, call->settings[0],
		(const element *)call->in[0]->data + head * width, (const element *)call->in[1]->data + key, (const element *)call->in[2]->data + key,
		call->in[3]->data, call->in[4]->data, 1 / sqrtf(width)};
}

// Moves key to the next one that tokens [first, first + lanes) need, and counts the run that starts there.
INLINE int64_t next_keys(const struct tree_head *h, int64_t first, int64_t lanes, int64_t *key) {
	while (*key < first && h->ends[*key] <= first) *key = h->ends[*key];
	int64_t count = 0;
	while (count < KEYS && *key + count < first + lanes && h->ends[*key + count] > first) count++;
	return count;
}

// Scores a run of keys against the panel that starts at token first, scaled and masked.
FUNCTION void score_tree(struct softmax *s, const struct tree_head *h, int64_t first, int64_t key, int64_t count) {
	score_keys(s, h->key + key * h->key_stride, h->key_stride, count);
	for (int v = 0; v * LANES < s->lanes; v++) {
		ints token = LANE_INDEXES + (int32_t)(first + v * LANES);
		ints too_old = h->window ? (ints)load_words(h->depths + first + v * LANES, s->lanes - v * LANES) - (int32_t)h->window : (ints){0} - 1;
		for (int32_t k = key; k < key + count; k++) {
			floats *score = &s->scores[(k - key) * VECTORS + v];
			*score = choose((token >= k) & (token < h->ends[k]) & (too_old < h->depths[k]), *score * h->scale, splat(MASKED));
		}
	}
}

// Adds weights[count][lanes] times by_token[lanes][width] to sums[count][width].
INLINE void add_to_keys(float *sums, const element *weights, int64_t count, const element *by_token, int64_t stride, struct softmax *s) {
	for (int64_t d = 0; d < s->width; d += PANEL) {
		int64_t width = least(PANEL, s->width - d);
		pack_along(s->spare, by_token + d, stride, width, s->lanes);
		multiply(s->scores, stored_rows(weights, count, PANEL), s->spare, width, s->lanes, 0);
		unpack_along(wide_view(sums + d), sums + d, s->width, s->scores, count, width);
	}
}

//   in, also: log of the denominator [t, h, g], attended and dAttended [t, h, g, d]
//   out:      dQuery [t, h, g, d], dKey and dValue [t, h, d], and room for each query head's share of those two [2, h, g, t, d]
//
// A task is a whole head, so that it alone adds to its keys' gradients, always in the same order.
FUNCTION void tree_backward_task(const struct call *call, const void *plan, int64_t head, char *scratch) {
	struct tree_head h = head_of(call, head);
	float *d_key = (float *)call->out[3]->data + head * h.tokens * h.width, *d_value = d_key + h.heads * h.tokens * h.width;
	memset(d_key, 0, 4 * h.tokens * h.width), memset(d_value, 0, 4 * h.tokens * h.width);
	words *d_output_panel = take(&scratch, h.width * PANEL_BYTES);
	floats *d_weights = take(&scratch, KEYS * PANEL_BYTES);
	element *weights = take(&scratch, KEYS * PANEL_BYTES);

	for (int64_t first = 0; first < h.tokens; first += PANEL) {
		int64_t at = first * h.heads + head;
		const element *query = h.query + first * h.query_stride, *d_output = (const element *)call->in[7]->data + at * h.width;
		struct softmax s; // its weights are the scores' gradients, so its mix is the queries'
		start_softmax(&s, &(char *){scratch}, query, h.query_stride, least(PANEL, h.tokens - first), h.width);
		pack_across(d_output_panel, d_output, h.query_stride, s.lanes, h.width);
		floats log_sum[VECTORS] = {0}, expected[VECTORS] = {0};
		for (int64_t q = 0; q < s.lanes; q++) {
			log_sum[q / LANES][q % LANES] = ((const float *)call->in[5]->data)[at + q * h.heads];
		}
		pack_across(s.spare, (const element *)call->in[6]->data + at * h.width, h.query_stride, s.lanes, h.width);
		for (int v = 0; v * LANES < s.lanes; v++)
			for (int64_t w = 0; w < h.width / PER_WORD; w++) expected[v] = dot(expected[v], s.spare[w * VECTORS + v], d_output_panel[w * VECTORS + v]);
		for (int64_t key = 0, count; (count = next_keys(&h, first, s.lanes, &key)); key += count) {
			score_tree(&s, &h, first, key, count);
			multiply(d_weights, stored_rows(h.value + key * h.key_stride, count, h.key_stride), d_output_panel, s.lanes, h.width, 0);
			for (int64_t k = 0; k < count; k++) {
				for (int v = 0; v * LANES < s.lanes; v++) {
					floats weight = exponential(s.scores[k * VECTORS + v] - log_sum[v]);
					store_narrow(weights + k * PANEL + v * LANES, weight);
					store_narrow(s.weights + k * PANEL + v * LANES, weight * (d_weights[k * VECTORS + v] - expected[v]) * h.scale);
				}
			}
			mix_in(&s, 1, h.key + key * h.key_stride, h.key_stride, count);
			add_to_keys(d_key + key * h.width, s.weights, count, query, h.query_stride, &s);
			add_to_keys(d_value + key * h.width, weights, count, d_output, h.query_stride, &s);
		}
		unpack_across(from_index(view_of(call->out[0]), at * h.width), NULL, h.query_stride, s.mix, h.width, s.lanes);
	}
}

FUNCTION void add_shares_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t *size = call->in[0]->size, tokens = size[0], heads = size[1], group = size[2], width = size[3];
	const float *shares = (const float *)call->out[3]->data + task * group * tokens * width;
	struct view to = from_index(view_of(call->out[1 + task / heads]), task % heads * width);
	for (int64_t t = 0; t < tokens; t++) {
		for (int64_t d = 0; d < width; d += LANES) {
			floats sum = splat(0);
			for (int64_t g = 0; g < group; g++) sum += load_floats(shares + (g * tokens + t) * width + d, width - d);
			store_any(to, t * heads * width + d, sum, width - d);
		}
	}
}

FUNCTION void tree_attention_backward(struct call *call) {
	const int64_t *size = call->in[0]->size;
	run_tasks(call, tree_backward_task, NULL, size[1] * size[2], softmax_bytes(size[3]) + (size[3] + 2 * KEYS) * PANEL_BYTES);
	run_tasks(call, add_shares_task, NULL, 2 * size[1], 0);
}
