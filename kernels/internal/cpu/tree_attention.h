// Attention over a prefix tree. A task is one key-value head and one panel of queries, from a stretch of
// the tree that does not branch. It copies the keys on the path to there, KEYS at a time from the root on.
// So the order of a token's sums depends on its ancestors alone, and other rows never change its result.
//
//   in:       query [t, h, g, d], key and value [t, h, d], depths and ends [t];
//             optionally a past's keys and values [k, h, d] and ends [k], and each token's anchor there [t]
//   out:      attended [t, h, g, d], log of the denominator [t, h, g]
//   settings: the window, or 0

// Query number n is number n % g of token n / g.
struct tree_panel {
	int64_t first, lanes;
};

// Appends to a path the rows of a node's ancestors and its own, for one head. It skips other subtrees whole.
INLINE int64_t add_path(const element *(*path)[2], int64_t length, const struct array *const *keys_and_values, const int32_t *ends, int64_t node, int64_t head) {
	const int64_t *size = keys_and_values[0]->size;
	for (int64_t key = 0; key <= node;) {
		if (ends[key] <= node) {
			key = ends[key];
			continue;
		}
		for (int i = 0; i < 2; i++) path[length][i] = (const element *)keys_and_values[i]->data + (key * size[1] + head) * size[2];
		length++, key++;
	}
	return length;
}

INLINE int64_t longest_path(const struct call *call) { return call->in[1]->size[0] + (call->inputs > 5 ? call->in[5]->size[0] : 0); }

INLINE void copy_row(element *to, const element *from, int64_t width) {
	int64_t d = 0;
	for (; d + LANES * PER_WORD <= width; d += LANES * PER_WORD) *(words *)(to + d) = *(const words *)(from + d);
	if (d < width) memcpy(to + d, from + d, (width - d) * sizeof(element));
}

FUNCTION void tree_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t *size = call->in[0]->size, heads = size[1], group = size[2], width = size[3], head = task % heads;
	const struct tree_panel panel = ((const struct tree_panel *)plan)[task / heads];
	const int64_t last = (panel.first + panel.lanes - 1) / group;
	const int32_t window = call->settings[0] ? call->settings[0] : INT32_MAX;

	const element *(*path)[2] = take(&scratch, longest_path(call) * sizeof *path);
	int64_t length = 0;
	if (call->inputs > 5) length = add_path(path, length, call->in + 5, call->in[7]->data, ((const int32_t *)call->in[8]->data)[last], head);
	length = add_path(path, length, call->in + 1, call->in[4]->data, last, head);

	element *rows = take(&scratch, width * PANEL_BYTES); // the queries, and in the end their results
	int64_t places[PANEL];
	ints depths[VECTORS] = {0};
	for (int64_t q = 0; q < panel.lanes; q++) {
		int64_t token = (panel.first + q) / group;
		places[q] = (token * heads + head) * group + (panel.first + q) % group;
		depths[q / LANES][q % LANES] = length - 1 - (last - token);
		copy_row(rows + q * width, (const element *)call->in[0]->data + places[q] * width, width);
	}
	struct softmax s;
	start_softmax(&s, &scratch, rows, width, panel.lanes, width);

	element *keys = take(&scratch, KEYS * width * sizeof(element)), *values = take(&scratch, KEYS * width * sizeof(element));
	const float scale = 1 / sqrtf(width);
	for (int32_t first = 0; first < length; first += KEYS) {
		int64_t count = least(KEYS, length - first);
		if (depths[0][0] - (first + count - 1) >= window) continue;
		for (int64_t k = 0; k < count; k++) {
			copy_row(keys + k * width, path[first + k][0], width);
			copy_row(values + k * width, path[first + k][1], width);
		}
		score_keys(&s, keys, width, count);
		for (int v = 0; v * LANES < s.lanes; v++) {
			for (int32_t k = 0; k < count; k++) {
				ints age = depths[v] - (first + k);
				s.scores[k * VECTORS + v] = choose((age >= 0) & (age < window), s.scores[k * VECTORS + v] * scale, splat(MASKED));
			}
		}
		absorb(&s, values, width, count);
	}

	float log_sums[PANEL];
	finish_softmax(&s, log_sums, 1, (struct view){rows, BF16}, width);
	for (int64_t q = 0; q < panel.lanes; q++) {
		copy_row((element *)call->out[0]->data + places[q] * width, rows + q * width, width);
		((float *)call->out[1]->data)[places[q]] = log_sums[q];
	}
}

FUNCTION void tree_attention(struct call *call) {
	const int64_t *size = call->in[0]->size, tokens = size[0], group = size[2], width = size[3];
	const int32_t *ends = call->in[4]->data;
	struct tree_panel *panels = malloc((tokens + tokens * group / PANEL) * sizeof *panels);
	if (!panels) {
		call->out_of_memory = 1;
		return;
	}
	int64_t count = 0;
	for (int64_t start = 0, end = 1; end <= tokens; end++) {
		if (end < tokens && ends[end - 1] > end) continue; // the next token is a child of this one
		for (int64_t first = start * group; first < end * group; first += PANEL) panels[count++] = (struct tree_panel){first, least(PANEL, end * group - first)};
		start = end;
	}
	size_t copies = width * PANEL_BYTES + 2 * (KEYS * width * sizeof(element) + 64), path = longest_path(call) * 2 * sizeof(element *) + 64;
	run_tasks(call, tree_task, panels, count * size[1], softmax_bytes(width) + copies + path);
	free(panels);
}
