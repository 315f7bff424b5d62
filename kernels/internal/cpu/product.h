// A sum of matrix products.
//
//   in:       lhs and rhs of each product, then optionally a base [m, n] to add. A rhs may be quantized, except in KM_KN.
//             In MK_NK, the lhs of an int8 rhs may be in int8 too
//   out:      [m, n], wide or narrow, which may be the base's own memory
//   settings: the products' form, and then, if any is quantized, NF4's 16 levels and whether to use VNNI
//
// A task is one panel and a range of rows. How the work is divided never changes the order of a
// sum, so results do not depend on the number of cores.

#define PRODUCT_DEPTH (1024 * PER_WORD) // a panel this deep and a tile this high share the L2 cache
#define PRODUCT_HEIGHT 768
#define EXPANDED_ROWS 12 // whole blocks of rows, and no more than a panel holds

struct product_plan {
	int form;
	int64_t lanes, rows, height, ranges;
};

FUNCTION void product_task(const struct call *call, const void *planned, int64_t task, char *scratch) {
	const struct product_plan *plan = planned;
	words *panel = take(&scratch, PRODUCT_DEPTH / PER_WORD * PANEL_BYTES), *spare = take(&scratch, PRODUCT_DEPTH / PER_WORD * PANEL_BYTES);
	floats *tile = take(&scratch, PRODUCT_HEIGHT * PANEL_BYTES);
	element *expanded = (element *)spare;
	int64_t lane = task / plan->ranges * PANEL, lanes = least(PANEL, plan->lanes - lane);
	int64_t row = task % plan->ranges * plan->height, rows = least(plan->height, plan->rows - row);

	for (int64_t i = 0; i + 1 < call->inputs; i += 2) {
		const element *lhs = call->in[i]->data, *rhs = call->in[i + 1]->data;
		if (is_quantized(call->in[i])) {
			multiply_int8(tile, call->in[i + 1], row, rows, call->in[i], lane, lanes, i > 0, call->settings[17], panel, (ints *)spare, PRODUCT_DEPTH / PER_WORD);
			continue;
		}
		int64_t summed = call->in[i]->size[plan->form == KM_KN ? 0 : 1];
		for (int64_t k = 0; k < summed; k += PRODUCT_DEPTH) {
			int64_t depth = least(PRODUCT_DEPTH, summed - k);
			int add = i > 0 || k > 0, quantized = is_quantized(call->in[i + 1]);
			if (plan->form == MK_NK) {
				pack_across(panel, lhs + lane * summed + k, summed, lanes, depth);
				if (!quantized) multiply(tile, stored_rows(rhs + row * summed + k, rows, summed), panel, lanes, depth, add);
				for (int64_t r = 0; quantized && r < rows; r += EXPANDED_ROWS) {
					int64_t count = least(EXPANDED_ROWS, rows - r);
					expand_rows(expanded, call->in[i + 1], call->settings + 1, row + r, count, k, depth);
					multiply(tile + r * VECTORS, stored_rows(expanded, count, depth), panel, lanes, depth, add);
				}
				continue;
			}
			if (quantized) expand_rows(expanded, call->in[i + 1], call->settings + 1, k, depth, lane, PANEL);
			pack_along(panel, quantized ? expanded : rhs + k * plan->lanes + lane, quantized ? PANEL : plan->lanes, lanes, depth);
			if (plan->form == MK_KN) multiply(tile, stored_rows(lhs + row * summed + k, rows, summed), panel, lanes, depth, add);
			else multiply_transposed(tile, lhs + k * plan->rows + row, plan->rows, rows, panel, lanes, depth, add, spare);
		}
	}

	int64_t n = call->out[0]->size[1], at = plan->form == MK_NK ? lane * n + row : row * n + lane;
	const float *base = call->inputs % 2 ? (const float *)call->in[call->inputs - 1]->data + at : NULL;
	(plan->form == MK_NK ? unpack_across : unpack_along)(from_index(view_of(call->out[0]), at), base, n, tile, rows, lanes);
}

// With so few tokens, the time goes into reading the weights. A task is a stretch of those.
#define FEW_TOKENS 4
#define FEW_HEIGHT 32

FUNCTION void few_tokens_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	int64_t tokens = call->out[0]->size[0], n = call->out[0]->size[1];
	for (int64_t row = task * FEW_HEIGHT; row < least(n, (task + 1) * FEW_HEIGHT); row += LANES) {
		floats sums[FEW_TOKENS] = {0};
		for (int64_t t = 0; t < tokens && call->inputs % 2; t++) sums[t] = load_floats((const float *)call->in[call->inputs - 1]->data + t * n + row, n - row);
		for (int64_t i = 0; i + 1 < call->inputs; i += 2) {
			if (is_quantized(call->in[i])) {
				for (int64_t t = 0; t < tokens; t++) sums[t] += dot_int8_rows(call->in[i], t, call->in[i + 1], row, least(LANES, n - row));
				continue;
			}
			int64_t depth = call->in[i]->size[1], ahead = LANES * depth;
			const element *first = (const element *)call->in[i + 1]->data + row * depth, *rows[LANES];
			if (is_quantized(call->in[i + 1])) {
				expand_rows((element *)scratch, call->in[i + 1], call->settings + 1, row, least(LANES, n - row), 0, depth);
				first = (const element *)scratch, ahead = 0;
			}
			UNROLL for (int r = 0; r < LANES; r++) rows[r] = first + least(r, n - 1 - row) * depth;
			for (int64_t t = 0; t < tokens; t++) sums[t] += dot_rows((const element *)call->in[i]->data + t * depth, rows, depth, ahead);
		}
		for (int64_t t = 0; t < tokens; t++) store_any(view_of(call->out[0]), t * n + row, sums[t], n - row);
	}
}

FUNCTION void few_tokens(struct call *call) {
	size_t expanded = 0;
	for (int64_t i = 0; i + 1 < call->inputs; i += 2)
		if (is_quantized(call->in[i + 1])) expanded += LANES * call->in[i]->size[1] * sizeof(element);
	run_tasks(call, few_tokens_task, NULL, pieces(call->out[0]->size[1], FEW_HEIGHT), expanded);
}

FUNCTION void product(struct call *call) {
	const int64_t *size = call->out[0]->size, grain = 48; // whole blocks, and whole vectors
	struct product_plan plan = {call->settings[0], size[1], size[0]};
	if (plan.form == MK_NK) plan.lanes = size[0], plan.rows = size[1];
	int64_t summed = call->in[0]->size[plan.form == KM_KN ? 0 : 1] * (is_quantized(call->in[0]) ? QUANTIZED_BLOCK : 1);
	if (pieces(plan.lanes, LANES) * plan.rows * summed < 1 << 16) call->threads = 1; // over before another thread would wake
	if (plan.form == MK_NK && plan.lanes <= FEW_TOKENS) return few_tokens(call);

	// Few long tasks pack least, but their number must share out evenly among the threads.
	int64_t panels = pieces(plan.lanes, PANEL), ranges = pieces(plan.rows, PRODUCT_HEIGHT);
	while (panels * ranges % call->threads && panels * ranges < 8 * call->threads && ranges * grain < plan.rows) ranges++;
	plan.height = pieces(pieces(plan.rows, ranges), grain) * grain;
	plan.ranges = pieces(plan.rows, plan.height);
	run_tasks(call, product_task, &plan, panels * plan.ranges, (2 * PRODUCT_DEPTH / PER_WORD + PRODUCT_HEIGHT) * PANEL_BYTES);
}
