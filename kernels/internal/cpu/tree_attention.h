// Attention over a prefix tree. A task is one of tree_path.h's panels.
//
//   in, also: optionally a past's keys and values [k, h, d] and ends [k], and each token's anchor there [t]
//   out:      attended [t, h, g, d], log of the denominator [t, h, g]

INLINE int64_t longest_path(const struct call *call) { return call->in[1]->size[0] + (call->inputs > 5 ? call->in[5]->size[0] : 0); }

FUNCTION void tree_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t heads = call->in[0]->size[1], width = call->in[0]->size[3], head = task % heads;
	const struct tree_panel panel = ((const struct tree_panel *)plan)[task / heads];
	const int64_t last = last_token(call, panel);

	struct path path = empty_path(call, &scratch, longest_path(call));
	if (call->inputs > 5) extend_path(&path, call->in + 5, call->in[7]->data, ((const int32_t *)call->in[8]->data)[last], head);
	extend_path(&path, call->in + 1, call->in[4]->data, last, head);

	struct queries q;
	find_queries(&q, call, panel, head, &path);
	element *rows = take(&scratch, width * PANEL_BYTES); // the queries, and in the end their results
	gather_queries(rows, call->in[0], &q);
	struct softmax s;
	start_softmax(&s, &scratch, rows, q.lanes, width, 1 / sqrtf(width));

	for (int64_t first = 0; first < path.length; first += KEYS) {
		const int64_t count = least(KEYS, path.length - first);
		if (is_out_of_window(&q, first + count - 1)) continue;
		multiply_path(s.scores, &path, path.keys + first, count, s.queries, q.lanes);
		mask_scores(s.scores, &q, first, count);
		absorb(&s, count);
		mix_path(&s, path.values + first, count);
	}

	float log_sums[PANEL];
	finish_softmax(&s, log_sums, (struct view){rows, BF16});
	scatter_queries(call->out[0], rows, &q);
	for (int64_t lane = 0; lane < q.lanes; lane++) ((float *)call->out[1]->data)[q.rows[lane]] = log_sums[lane];
}

FUNCTION void tree_attention(struct call *call) {
	const int64_t heads = call->in[0]->size[1], width = call->in[0]->size[3];
	int64_t count;
	struct tree_panel *panels = tree_panels(call, &count);
	if (!panels) return;
	run_tasks(call, tree_task, panels, count * heads, softmax_bytes(width) + width * PANEL_BYTES + path_bytes(longest_path(call)));
	free(panels);
}
