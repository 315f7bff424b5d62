// A sum of matrix products.
//
//   in:       lhs and rhs of each product, then optionally a base [m, n] to add. A rhs may be in bf16 whatever
//             the operands' type and, except in KM_KN, quantized. In MK_NK, the lhs of an int8 rhs may be in int8 too
//   out:      [m, n], wide or narrow, which may be the base's own memory
//   settings: the products' form, and then, if any is quantized, NF4's 16 levels and whether to use VNNI
//
// A task is one panel and a range of rows. How the work is divided never changes the order of a
// sum, so results do not depend on the number of cores.

#define PRODUCT_DEPTH (1024 * PER_WORD) // a panel this deep and a tile this high share the L2 cache
#define PRODUCT_HEIGHT 768
#define EXPANDED_ROWS 12 // whole blocks of rows, and no more than a panel holds

// How a result is cut into tasks: into panels along its lanes, and into ranges of some height along its rows.
struct tiling {
	int64_t lanes, rows, panels, ranges, height;
};

// Few long tasks pack least, but their number must share out evenly among the threads.
INLINE struct tiling tiling_of(int64_t lanes, int64_t rows, int64_t greatest_height, int64_t threads) {
	const int64_t grain = 48; // whole blocks, and whole vectors
	int64_t panels = pieces(lanes, PANEL), ranges = pieces(rows, greatest_height);
	while (panels * ranges % threads && panels * ranges < 8 * threads && ranges * grain < rows) ranges++;
	int64_t height = pieces(pieces(rows, ranges), grain) * grain;
	return (struct tiling){lanes, rows, panels, pieces(rows, height), height};
}

// Such a matmul is over before another thread would wake.
INLINE int is_brief(int64_t lanes, int64_t rows, int64_t depth) { return pieces(lanes, LANES) * rows * depth < 1 << 16; }

// A task's part of the result.
struct part {
	int64_t lane, lanes, row, rows;
};

INLINE struct part part_at(const struct tiling *t, int64_t panel, int64_t range) {
	return (struct part){panel * PANEL, least(PANEL, t->lanes - panel * PANEL), range * t->height, least(t->height, t->rows - range * t->height)};
}

struct product_plan {
	int form;
	struct tiling tiling;
};

// A thread's successive tasks have the same tokens, which so stay in its cache.
INLINE struct part part_of(const struct product_plan *plan, int64_t task) {
	const struct tiling *t = &plan->tiling;
	if (plan->form == MK_KN) return part_at(t, task % t->panels, task / t->panels);
	return part_at(t, task / t->ranges, task % t->ranges);
}

// Multiplies a panel by the part's rows of weights [n, k], from column k on. If those are quantized, spare takes a few rows at a time.
INLINE void multiply_weights(floats *tile, const struct array *weights, struct part p, int64_t k, int64_t depth, const words *panel, int add, const double *nf4, element *spare) {
	if (!is_quantized(weights)) {
		const int64_t stride = weights->size[1];
		multiply_stored(tile, from_index(view_of(weights), p.row * stride + k), p.rows, stride, panel, p.lanes, depth, add);
		return;
	}
	for (int64_t r = 0; r < p.rows; r += EXPANDED_ROWS) {
		int64_t count = least(EXPANDED_ROWS, p.rows - r);
		expand_rows(spare, weights, nf4, p.row + r, count, k, depth);
		multiply(tile + r * VECTORS, stored_rows(spare, count, depth), panel, p.lanes, depth, add);
	}
}

FUNCTION void product_task(const struct call *call, const void *planned, int64_t task, char *scratch) {
	const struct product_plan *plan = planned;
	const struct part p = part_of(plan, task);
	const int64_t all_lanes = plan->tiling.lanes, all_rows = plan->tiling.rows;
	words *panel = take(&scratch, PRODUCT_DEPTH / PER_WORD * PANEL_BYTES), *spare = take(&scratch, PRODUCT_DEPTH / PER_WORD * PANEL_BYTES);
	floats *tile = take(&scratch, PRODUCT_HEIGHT * PANEL_BYTES);
	element *expanded = (element *)spare;

	for (int64_t i = 0; i + 1 < call->inputs; i += 2) {
		const element *lhs = call->in[i]->data;
		if (is_quantized(call->in[i])) {
			multiply_int8(tile, call->in[i + 1], p.row, p.rows, call->in[i], p.lane, p.lanes, i > 0, call->settings[17], panel, (ints *)spare, PRODUCT_DEPTH / PER_WORD);
			continue;
		}
		int64_t summed = call->in[i]->size[plan->form == KM_KN ? 0 : 1];
		for (int64_t k = 0; k < summed; k += PRODUCT_DEPTH) {
			int64_t depth = least(PRODUCT_DEPTH, summed - k);
			int add = i > 0 || k > 0, quantized = is_quantized(call->in[i + 1]);
			if (plan->form == MK_NK) {
				pack_across(panel, lhs + p.lane * summed + k, summed, p.lanes, depth);
				multiply_weights(tile, call->in[i + 1], p, k, depth, panel, add, call->settings + 1, expanded);
				continue;
			}
			if (quantized) {
				expand_rows(expanded, call->in[i + 1], call->settings + 1, k, depth, p.lane, PANEL);
				pack_along(panel, expanded, PANEL, p.lanes, depth);
			} else {
				pack_stored(panel, from_index(view_of(call->in[i + 1]), k * all_lanes + p.lane), all_lanes, p.lanes, depth);
			}
			if (plan->form == MK_KN) multiply(tile, stored_rows(lhs + p.row * summed + k, p.rows, summed), panel, p.lanes, depth, add);
			else multiply_transposed(tile, lhs + k * all_rows + p.row, all_rows, p.rows, panel, p.lanes, depth, add, spare);
		}
	}

	int64_t n = call->out[0]->size[1], at = plan->form == MK_NK ? p.lane * n + p.row : p.row * n + p.lane;
	const float *base = call->inputs % 2 ? (const float *)call->in[call->inputs - 1]->data + at : NULL;
	(plan->form == MK_NK ? unpack_across : unpack_along)(from_index(view_of(call->out[0]), at), base, n, tile, p.rows, p.lanes);
}

// With up to FEW_TOKENS, the time goes into reading the weights. A task is a stretch of those.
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
			const int64_t depth = call->in[i]->size[1];
			struct view weights = from_index(view_of(call->in[i + 1]), row * depth);
			const void *ahead = from_index(weights, LANES * depth).data, *rows[LANES];
			if (is_quantized(call->in[i + 1])) {
				expand_rows((element *)scratch, call->in[i + 1], call->settings + 1, row, least(LANES, n - row), 0, depth);
				weights = elements_view((element *)scratch);
				ahead = NULL;
			}
			UNROLL for (int r = 0; r < LANES; r++) rows[r] = from_index(weights, least(r, n - 1 - row) * depth).data;
			for (int64_t t = 0; t < tokens; t++) {
				const element *x = (const element *)call->in[i]->data + t * depth;
				sums[t] += needs_widening(weights) ? dot_rows(x, rows, depth, ahead, 1) : dot_rows(x, rows, depth, ahead, 0);
			}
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
	const int form = call->settings[0];
	const int64_t *size = call->out[0]->size, lanes = size[form != MK_NK], rows = size[form == MK_NK];
	int64_t depth = 0;
	for (int64_t i = 0; i + 1 < call->inputs; i += 2) depth += call->in[i]->size[form != KM_KN] * (is_quantized(call->in[i]) ? QUANTIZED_BLOCK : 1);
	if (is_brief(lanes, rows, depth)) call->threads = 1;
	if (form == MK_NK && lanes <= FEW_TOKENS) return few_tokens(call);

	struct product_plan plan = {form, tiling_of(lanes, rows, PRODUCT_HEIGHT, call->threads)};
	run_tasks(call, product_task, &plan, plan.tiling.panels * plan.tiling.ranges, (2 * PRODUCT_DEPTH / PER_WORD + PRODUCT_HEIGHT) * PANEL_BYTES);
}
