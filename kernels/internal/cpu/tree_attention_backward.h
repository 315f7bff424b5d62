// The backward pass of attention over a prefix tree. tree_path.h's panels are divided into parts, and a task is one part of one
// key-value head. It has sums of its own for the keys' and values' gradients, so it adds to them always in the same order.
//
//   in, also: log of the denominator [t, h, g], attended and dAttended [t, h, g, d]
//   out:      dQuery [t, h, g, d], dKey and dValue [t, h, d], and room for the tasks' sums [2, h, parts, t, d in whole panels]

struct tree_part {
	const struct tree_panel *first, *end;
	int64_t first_token, end_token;
};

// A part reads its own tokens' keys, and those of their ancestors.
INLINE int reads_key(const struct call *call, const struct tree_part *part, int64_t key) {
	return key < part->end_token && ((const int32_t *)call->in[4]->data)[key] > part->first_token;
}

// A task's sums are a tile with a row for each token, for each panel of a head's dimensions. Values count as later heads.
INLINE floats *sums_of(const struct call *call, int64_t head, int64_t part, int64_t d) {
	const int64_t *size = call->out[3]->size;
	return (floats *)((float *)call->out[3]->data + ((head * size[2] + part) * size[4] + d) * size[3]);
}

INLINE size_t along_bytes(int64_t width) { return pieces(width, PANEL) * PANEL * PANEL_BYTES; }

INLINE words *pack_queries_along(char **scratch, const element *rows, const struct queries *q) {
	words *along = take(scratch, along_bytes(q->width));
	for (int64_t d = 0; d < q->width; d += PANEL) pack_along(along + d * VECTORS, rows + d, q->width, least(PANEL, q->width - d), q->lanes);
	return along;
}

// Adds weights[count][lanes] times the queries' rows to the sums of count keys, from place first on the path.
INLINE void add_to_keys(const struct call *call, int64_t head, int64_t part, const struct path *path, int64_t first, int64_t count,
		const element *weights, const words *along, int64_t lanes) {
	for (int64_t k = 0, run; k < count; k += run) {
		run = consecutive(path->keys + first + k, count - k, path->stride);
		const int64_t token = (path->keys[first + k] - (const element *)call->in[1]->data) / path->stride;
		for (int64_t d = 0; d < path->width; d += PANEL)
			multiply(sums_of(call, head, part, d) + token * VECTORS, stored_rows(weights + k * PANEL, run, PANEL), along + d * VECTORS, least(PANEL, path->width - d), lanes, 1);
	}
}

// What the softmax's backward pass works on, for a run of keys. Each array is [KEYS][PANEL].
struct softmax_gradient {
	floats log_sum[VECTORS], expected[VECTORS]; // the latter is the mean of d_weights under the softmax
	floats *d_weights;
	element *weights, *d_scores;
};

// The scores' gradients also become the weights of s, whose mix is then the queries' gradient.
FUNCTION void differentiate_softmax(struct softmax *s, const struct softmax_gradient *g, int64_t count) {
	const float scale = s->scale;
	for (int v = 0; v * LANES < s->lanes; v++) {
		const floats log_sum = g->log_sum[v], expected = g->expected[v];
		pad_chains(s->scores + v, count, -INFINITY);
		pad_chains(g->d_weights + v, count, 0);
		for (int64_t k = 0; k < count; k += CHAINS) {
			floats x[CHAINS];
			STEP(CHAINS, x, s->scores[(k + c) * VECTORS + v] * scale - log_sum)
			exponentials(x, CHAINS);
			UNROLL for (int c = 0; c < CHAINS; c++) store_narrow(g->weights + (k + c) * PANEL + v * LANES, x[c]);
			STEP(CHAINS, x, x[c] * ((g->d_weights[(k + c) * VECTORS + v] - expected) * scale))
			UNROLL for (int c = 0; c < CHAINS; c++) store_narrow(g->d_scores + (k + c) * PANEL + v * LANES, x[c]);
			store_weights(s->weights + k / PER_WORD * VECTORS + v, x);
		}
	}
}

INLINE size_t panel_backward_bytes(int64_t tokens, int64_t width) {
	return path_bytes(tokens) + softmax_bytes(width) + (2 * width + 3 * KEYS) * PANEL_BYTES + 2 * along_bytes(width);
}

FUNCTION void panel_backward(const struct call *call, struct tree_panel panel, int64_t head, int64_t part, char *scratch) {
	const int64_t *size = call->in[0]->size, heads = size[1], width = size[3];
	struct path path = empty_path(call, &scratch, size[0]);
	extend_path(&path, call->in + 1, call->in[4]->data, last_token(call, panel), head);
	struct queries q;
	find_queries(&q, call, panel, head, &path);
	element *rows = take(&scratch, width * PANEL_BYTES); // of each array in turn

	gather_queries(rows, call->in[0], &q);
	struct softmax s;
	start_softmax(&s, &scratch, rows, q.lanes, width, 1 / sqrtf(width));
	const words *queries_along = pack_queries_along(&scratch, rows, &q);

	gather_queries(rows, call->in[7], &q);
	words *d_attended = take(&scratch, width * PANEL_BYTES);
	pack_across(d_attended, rows, width, q.lanes, width);
	const words *d_attended_along = pack_queries_along(&scratch, rows, &q);

	struct softmax_gradient g = {0};
	g.d_weights = take(&scratch, KEYS * PANEL_BYTES);
	g.weights = take(&scratch, KEYS * PANEL_BYTES);
	g.d_scores = take(&scratch, KEYS * PANEL_BYTES);
	for (int64_t lane = 0; lane < q.lanes; lane++) g.log_sum[lane / LANES][lane % LANES] = ((const float *)call->in[5]->data)[q.rows[lane]];
	gather_queries(rows, call->in[6], &q);
	pack_across(s.spare, rows, width, q.lanes, width);
	for (int64_t w = 0; w < width / PER_WORD; w++)
		for (int v = 0; v * LANES < q.lanes; v++) g.expected[v] = dot(g.expected[v], s.spare[w * VECTORS + v], d_attended[w * VECTORS + v]);

	for (int64_t first = 0; first < path.length; first += KEYS) {
		const int64_t count = least(KEYS, path.length - first);
		if (is_out_of_window(&q, first + count - 1)) continue;
		multiply_path(s.scores, &path, path.keys + first, count, s.queries, q.lanes);
		mask_scores(s.scores, &q, first, count);
		multiply_path(g.d_weights, &path, path.values + first, count, d_attended, q.lanes);
		differentiate_softmax(&s, &g, count);
		mix_path(&s, path.keys + first, count);
		add_to_keys(call, head, part, &path, first, count, g.d_scores, queries_along, q.lanes);
		add_to_keys(call, heads + head, part, &path, first, count, g.weights, d_attended_along, q.lanes);
	}
	unpack_across((struct view){rows, BF16}, NULL, width, s.mix, width, q.lanes);
	scatter_queries(call->out[0], rows, &q);
}

FUNCTION void tree_backward_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t heads = call->in[0]->size[1], width = call->in[0]->size[3], head = task % heads, number = task / heads;
	const struct tree_part *part = (const struct tree_part *)plan + number;
	for (int64_t d = 0; d < width; d += PANEL) {
		floats *d_key = sums_of(call, head, number, d), *d_value = sums_of(call, heads + head, number, d);
		for (int64_t key = 0; key < part->end_token; key++) {
			if (!reads_key(call, part, key)) continue;
			UNROLL for (int v = 0; v < VECTORS; v++) d_key[key * VECTORS + v] = d_value[key * VECTORS + v] = splat(0);
		}
	}
	for (const struct tree_panel *panel = part->first; panel < part->end; panel++) panel_backward(call, *panel, head, number, scratch);
}

#define JOINED_TOKENS 128

// Adds up the parts' sums for some tokens.
FUNCTION void join_parts_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t *size = call->in[0]->size, heads = size[1], width = size[3], parts = call->out[3]->size[2];
	for (int64_t key = task * JOINED_TOKENS; key < least(size[0], (task + 1) * JOINED_TOKENS); key++) {
		int64_t readers[parts], count = 0;
		for (int64_t part = 0; part < parts; part++)
			if (reads_key(call, (const struct tree_part *)plan + part, key)) readers[count++] = part;
		for (int64_t head = 0; head < 2 * heads; head++) {
			const int is_value = head >= heads;
			const struct view to = from_index(view_of(call->out[1 + is_value]), (key * heads + head - is_value * heads) * width);
			for (int64_t d = 0; d < width; d += PANEL) {
				floats sum[VECTORS] = {0};
				for (int64_t i = 0; i < count; i++)
					UNROLL for (int v = 0; v < VECTORS; v++) sum[v] += sums_of(call, head, readers[i], d)[key * VECTORS + v];
				UNROLL for (int v = 0; v < VECTORS; v++) store_any(to, d + v * LANES, sum[v], width - d - v * LANES);
			}
		}
	}
}

// A panel's work is about that of the keys that it reads, and of a few more.
INLINE int64_t work_of(const struct call *call, struct tree_panel panel) {
	const int64_t depth = ((const int32_t *)call->in[3]->data)[last_token(call, panel)], window = call->settings[0];
	return (32 + (window ? least(depth, window + KEYS / 2) : depth)) * pieces(panel.lanes, LANES);
}

// Gives the parts equal work. One may be empty.
INLINE void divide_panels(struct tree_part *parts, int64_t count, const struct call *call, const struct tree_panel *panels, const struct tree_panel *end) {
	int64_t total = 0, done = 0;
	for (const struct tree_panel *panel = panels; panel < end; panel++) total += work_of(call, *panel);
	for (int64_t i = 0; i < count; i++) {
		parts[i] = (struct tree_part){panels};
		for (; panels < end && done * count < (i + 1) * total; panels++) done += work_of(call, *panels);
		parts[i].end = panels;
		if (panels == parts[i].first) continue;
		parts[i].first_token = parts[i].first->first / call->in[0]->size[2];
		parts[i].end_token = last_token(call, panels[-1]) + 1;
	}
}

FUNCTION void tree_attention_backward(struct call *call) {
	const int64_t *size = call->in[0]->size, tokens = size[0], part_count = call->out[3]->size[2];
	int64_t panel_count;
	struct tree_panel *panels = tree_panels(call, &panel_count);
	if (!panels) return;
	struct tree_part parts[part_count];
	divide_panels(parts, part_count, call, panels, panels + panel_count);
	run_tasks(call, tree_backward_task, parts, part_count * size[1], panel_backward_bytes(tokens, size[3]));
	run_tasks(call, join_parts_task, parts, pieces(tokens, JOINED_TOKENS), 0);
	free(panels);
}
