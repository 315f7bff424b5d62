// What attention over a prefix tree does in both directions. A panel holds queries of one key-value head, from a stretch of the
// tree that does not branch. They read the keys on the path to there, KEYS at a time from the root on.
// So the order of a token's sums depends on its ancestors alone, and other rows never change its result.
//
//   in:       query [t, h, g, d], key and value [t, h, d], depths and ends [t]
//   settings: the window, or 0

// Query number n is number n % g of token n / g.
struct tree_panel {
	int64_t first, lanes;
};

// Gives the panels, which the caller frees, or NULL.
INLINE struct tree_panel *tree_panels(struct call *call, int64_t *count) {
	const int64_t tokens = call->in[0]->size[0], group = call->in[0]->size[2];
	const int32_t *ends = call->in[4]->data;
	struct tree_panel *panels = malloc((tokens + tokens * group / PANEL) * sizeof *panels);
	call->out_of_memory = !panels;
	*count = 0;
	for (int64_t start = 0, end = 1; panels && end <= tokens; end++) {
		if (end < tokens && ends[end - 1] > end) continue; // the next token is a child of this one
		for (int64_t first = start * group; first < end * group; first += PANEL) panels[(*count)++] = (struct tree_panel){first, least(PANEL, end * group - first)};
		start = end;
	}
	return panels;
}

INLINE int64_t last_token(const struct call *call, struct tree_panel panel) { return (panel.first + panel.lanes - 1) / call->in[0]->size[2]; }

// One head's keys and values of a node's ancestors and of itself.
struct path {
	const element **keys, **values;
	int64_t length, width, stride; // from one token's row to the next's
};

INLINE size_t path_bytes(int64_t longest) { return 2 * (longest * sizeof(element *) + 64); }

INLINE struct path empty_path(const struct call *call, char **scratch, int64_t longest) {
	const int64_t *size = call->in[1]->size;
	struct path path = {.width = size[2], .stride = size[1] * size[2]};
	path.keys = take(scratch, longest * sizeof *path.keys);
	path.values = take(scratch, longest * sizeof *path.values);
	return path;
}

// Appends the way to a node. It skips other subtrees whole.
INLINE void extend_path(struct path *path, const struct array *const *keys_and_values, const int32_t *ends, int64_t node, int64_t head) {
	for (int64_t key = 0; key <= node;) {
		if (ends[key] <= node) {
			key = ends[key];
			continue;
		}
		const int64_t at = key * path->stride + head * path->width;
		path->keys[path->length] = (const element *)keys_and_values[0]->data + at;
		path->values[path->length] = (const element *)keys_and_values[1]->data + at;
		path->length++;
		key++;
	}
}

// Counts the first of some rows that are those of consecutive tokens.
INLINE int64_t consecutive(const element *const *rows, int64_t count, int64_t stride) {
	int64_t run = 1;
	while (run < count && rows[run] == rows[0] + run * stride) run++;
	return run;
}

// Sets tile[count] to the products of some of a path's rows with a panel.
INLINE void multiply_path(floats *tile, const struct path *path, const element *const *rows, int64_t count, const words *panel, int64_t lanes) {
	for (int64_t k = 0, run; k < count; k += run) {
		run = consecutive(rows + k, count - k, path->stride);
		multiply(tile + k * VECTORS, stored_rows(rows[k], run, path->stride), panel, lanes, path->width, 0);
	}
}

// Like mix_in, for some of a path's rows.
INLINE void mix_path(struct softmax *s, const element *const *rows, int64_t count) {
	for (int64_t d = 0; d < s->width; d += PANEL) {
		const int64_t width = least(PANEL, s->width - d);
		for (int64_t k = 0; k < count; k += PER_WORD) pack_word(s->spare + k / PER_WORD * VECTORS, rows[k] + d, k + 1 < count ? rows[k + 1] + d : NULL, width);
		multiply(s->mix + d * VECTORS, packed_rows(s->spare, width), s->weights, s->lanes, count, s->started);
	}
	s->started = 1;
}

// A panel's queries: each one's row in an array [t, h, g], and its token's place on the path.
struct queries {
	int64_t rows[PANEL], lanes, width;
	ints depths[VECTORS];
	int32_t window, deepest;
};

INLINE void find_queries(struct queries *q, const struct call *call, struct tree_panel panel, int64_t head, const struct path *path) {
	const int64_t *size = call->in[0]->size, heads = size[1], group = size[2], last = last_token(call, panel);
	*q = (struct queries){.lanes = panel.lanes, .width = size[3], .window = call->settings[0] ? call->settings[0] : INT32_MAX, .deepest = path->length - 1};
	int64_t token = panel.first / group, member = panel.first % group;
	for (int64_t lane = 0; lane < panel.lanes; lane++) {
		q->rows[lane] = (token * heads + head) * group + member;
		q->depths[lane / LANES][lane % LANES] = q->deepest - (last - token);
		member = member + 1 < group ? member + 1 : 0;
		token += member == 0;
	}
}

INLINE void copy_row(element *to, const element *from, int64_t width) {
	int64_t d = 0;
	for (; d + LANES * PER_WORD <= width; d += LANES * PER_WORD) *(words *)(to + d) = *(const words *)(from + d);
	if (d < width) memcpy(to + d, from + d, (width - d) * sizeof(element));
}

INLINE void gather_queries(element *to, const struct array *from, const struct queries *q) {
	for (int64_t lane = 0; lane < q->lanes; lane++) copy_row(to + lane * q->width, (const element *)from->data + q->rows[lane] * q->width, q->width);
}

INLINE void scatter_queries(const struct array *to, const element *from, const struct queries *q) {
	for (int64_t lane = 0; lane < q->lanes; lane++) copy_row((element *)to->data + q->rows[lane] * q->width, from + lane * q->width, q->width);
}

// Reports whether a key, given by its place on the path, is too old for every query.
INLINE int is_out_of_window(const struct queries *q, int64_t key) { return q->depths[0][0] - key >= q->window; }

// Masks the scores of count keys, from place first on, that are later than their query or too old for it.
INLINE void mask_scores(floats *scores, const struct queries *q, int32_t first, int64_t count) {
	for (int32_t key = first; key < first + count; key++, scores += VECTORS) {
		if (key <= q->depths[0][0] && q->deepest - key < q->window) continue;
		for (int v = 0; v * LANES < q->lanes; v++) {
			ints age = q->depths[v] - key;
			scores[v] = choose((age >= 0) & (age < q->window), scores[v], splat(MASKED));
		}
	}
}
