// A sum of matrix products.
//
//   in:       lhs and rhs of each product, then optionally a base [m, n] to add
//   out:      [m, n], wide or narrow, which may be the base's own memory
//   settings: the products' form
//
// A task is one panel and a range of rows. How the work is divided never changes the order of a
// sum, so results do not depend on the number of cores.

#define PRODUCT_DEPTH (1024 * PER_WORD) // a panel this deep and a tile this high share the L2 cache
#define PRODUCT_HEIGHT 768

struct product_plan {
	int form;
	int64_t lanes, rows, height, ranges;
};

FUNCTION void product_task(const struct call *call, const void *planned, int64_t task, char *scratch) {
	const struct product_plan *plan = planned;
	words *panel = take(&scratch, PRODUCT_DEPTH / PER_WORD * PANEL_BYTES), *spare = take(&scratch, PRODUCT_DEPTH / PER_WORD * PANEL_BYTES);
	floats *tile = take(&scratch, PRODUCT_HEIGHT * PANEL_BYTES);
	int64_t lane = task / plan->ranges * PANEL, lanes = least(PANEL, plan->lanes - lane);
	int64_t row = task % plan->ranges * plan->height, rows = least(plan->height, plan->rows - row);

	for (int64_t i = 0; i + 1 < call->inputs; i += 2) {
		const element *lhs = call->in[i]->data, *rhs = call->in[i + 1]->data;
		int64_t summed = call->in[i]->size[plan->form == KM_KN ? 0 : 1];
		for (int64_t k = 0; k < summed; k += PRODUCT_DEPTH) {
			int64_t depth = least(PRODUCT_DEPTH, summed - k);
			int add = i > 0 || k > 0;
			if (plan->form == MK_NK) {
				pack_across(panel, lhs + lane * summed + k, summed, lanes, depth);
				multiply(tile, stored_rows(rhs + row * summed + k, rows, summed), panel, lanes, depth, add);
				continue;
			}
			pack_along(panel, rhs + k * plan->lanes + lane, plan->lanes, lanes, depth);
			if (plan->form == MK_KN) multiply(tile, stored_rows(lhs + row * summed + k, rows, summed), panel, lanes, depth, add);
			else multiply_transposed(tile, lhs + k * plan->rows + row, plan->rows, rows, panel, lanes, depth, add, spare);
		}
	}

	int64_t n = call->out[0]->size[1], at = plan->form == MK_NK ? lane * n + row : row * n + lane;
	const float *base = call->inputs % 2 ? (const float *)call->in[call->inputs - 1]->data + at : NULL;
	(plan->form == MK_NK ? unpack_across : unpack_along)(from_index(view_of(call->out[0]), at), base, n, tile, rows, lanes);
}

FUNCTION void product(struct call *call) {
	const int64_t *size = call->out[0]->size, grain = 48; // whole blocks, and whole vectors
	struct product_plan plan = {call->settings[0], size[1], size[0]};
	if (plan.form == MK_NK) plan.lanes = size[0], plan.rows = size[1];

	// Few long tasks pack least, but their number must share out evenly among the threads.
	// A small product is over before a second thread would wake.
	int64_t panels = pieces(plan.lanes, PANEL), ranges = pieces(plan.rows, PRODUCT_HEIGHT);
	if (call->in[0]->size[0] * call->in[0]->size[1] * size[1] < 1 << 20 && call->in[1]->size[0] * call->in[1]->size[1] < 1 << 15) call->threads = 1;
	while (panels * ranges % call->threads && panels * ranges < 8 * call->threads && ranges * grain < plan.rows) ranges++;
	plan.height = pieces(pieces(plan.rows, ranges), grain) * grain;
	plan.ranges = pieces(plan.rows, plan.height);
	run_tasks(call, product_task, &plan, panels * plan.ranges, (2 * PRODUCT_DEPTH / PER_WORD + PRODUCT_HEIGHT) * PANEL_BYTES);
}
