// A sum of matrix products.
//
//   in:       lhs and rhs of each product, then optionally a base [m, n] to add. A rhs may be in bf16 whatever
//             the operands' type and, except in KM_KN, quantized. In MK_NK, the lhs of an int8 rhs may be in int8 too,
//             and the first rhs may come from round_weights
//   out:      [m, n], wide or narrow, which may be the base's own memory
//   settings: the products' form, and then, if any is quantized, NF4's 16 levels and whether to use VNNI
//
// A task is a strip of panels and a range of rows. How the work is divided never changes the order of a
// sum, so results do not depend on the number of cores.

#define PRODUCT_DEPTH (1024 * PER_WORD) // a panel this deep and a tile this high share the L2 cache
#define PRODUCT_HEIGHT 768
#define PRODUCT_PANEL (PRODUCT_DEPTH / PER_WORD * VECTORS) // vectors
#define EXPANDED_ROWS 12 // whole blocks of rows, and no more than a panel holds

_Static_assert(BF16 || PRODUCT_DEPTH == INT16_DEPTH, "a run of the summed axis has one scale");

// How a result is cut into tasks: into strips of some width along its lanes, and into ranges of some height along its rows.
struct tiling {
	int64_t lanes, rows, strips, ranges, width, height;
};

// Strassen's algorithm takes longer to prepare a row, so more panels share that cost, though they then outgrow the L2 cache.
#define MOST_PANELS ((HAS_STRASSEN ? 512 : 192) / PANEL)

// A strip is one panel or, in int16, several. Every thread that works on a strip packs all of it, so strips narrow before more than two threads share one.
INLINE int64_t strip_width(const struct call *call, int64_t lanes, int64_t depth) {
	if (!uses_int16(call, depth)) return PANEL;
	const int64_t panels = pieces(lanes, PANEL), even_share = pieces(panels, pieces(panels, MOST_PANELS));
	const int64_t width = least(even_share, pieces(panels, pieces(call->threads, 2))) * PANEL;
	return suits_strassen(width, PRODUCT_HEIGHT, depth) ? pieces(width, STRASSEN_LANES) * STRASSEN_LANES : width;
}

// Few long tasks pack least, but their number must share out evenly among the threads.
INLINE struct tiling tiling_of(int64_t lanes, int64_t rows, int64_t width, int64_t greatest_height, int64_t threads) {
	const int64_t grain = 48; // whole blocks, and whole vectors
	int64_t strips = pieces(lanes, width), ranges = pieces(rows, greatest_height);
	while (strips * ranges % threads && strips * ranges < 8 * threads && ranges * grain < rows) ranges++;
	int64_t height = pieces(pieces(rows, ranges), grain) * grain;
	return (struct tiling){lanes, rows, strips, pieces(rows, height), width, height};
}

// Such a matmul is over before another thread would wake.
INLINE int is_brief(int64_t lanes, int64_t rows, int64_t depth) { return pieces(lanes, LANES) * rows * depth < 1 << 16; }

// A task's part of the result.
struct part {
	int64_t lane, lanes, row, rows;
};

INLINE struct part part_at(const struct tiling *t, int64_t strip, int64_t range) {
	return (struct part){strip * t->width, least(t->width, t->lanes - strip * t->width), range * t->height, least(t->height, t->rows - range * t->height)};
}

// The panel of a part that starts at this one of its lanes.
INLINE struct part panel_part(struct part p, int64_t lane) { return (struct part){p.lane + lane, least(PANEL, p.lanes - lane), p.row, p.rows}; }

struct product_plan {
	int form;
	int swapped; // in KM_KN, m has the lanes
	struct tiling tiling;
	size_t strassen_bytes;
};

// A thread's successive tasks have the same tokens, which so stay in its cache.
INLINE struct part part_of(const struct product_plan *plan, int64_t task) {
	const struct tiling *t = &plan->tiling;
	if (plan->form == MK_KN) return part_at(t, task % t->strips, task / t->strips);
	return part_at(t, task / t->ranges, task % t->ranges);
}

// multiply_stored for several panels, which are rounded or not.
INLINE void multiply_panels(struct panels all, int rounded, struct view rows, int64_t count, int64_t stride, int64_t depth, int add) {
	if (!rounded) {
		for (int64_t lane = 0; lane < all.lanes; lane += PANEL) {
			const struct panels one = panel_at(all, lane);
			multiply_stored(one.tile, rows, count, stride, one.first, one.lanes, depth, add);
		}
		return;
	}
	const int64_t by_strassen = suits_strassen(all.lanes, count, depth) ? count - count % STRASSEN_ROWS : 0;
	if (by_strassen > 0) round_and_multiply_by_strassen(all, rows, by_strassen, stride, depth, add);
	all.tile += by_strassen * VECTORS;
	round_and_multiply(all, from_index(rows, by_strassen * stride), count - by_strassen, stride, depth, add);
}

// Multiplies panels by the part's rows of a matrix, from column k on. If that is quantized, spare takes a few rows at a time.
INLINE void multiply_matrix(struct panels panels, int rounded, const struct array *matrix, struct part p, int64_t k, int64_t depth, int add, const double *nf4, element *spare) {
	if (!BF16 && is_rounded(matrix)) return multiply_rounded(panels, rounded_rows(matrix, p.row, p.rows, k, depth), depth, add);
	if (!is_quantized(matrix)) {
		const int64_t stride = matrix->size[1];
		return multiply_panels(panels, rounded, from_index(view_of(matrix), p.row * stride + k), p.rows, stride, depth, add);
	}
	for (int64_t r = 0; r < p.rows; r += EXPANDED_ROWS, panels.tile += EXPANDED_ROWS * VECTORS) {
		int64_t count = least(EXPANDED_ROWS, p.rows - r);
		expand_rows(spare, matrix, nf4, p.row + r, count, k, depth);
		multiply_panels(panels, rounded, elements_view(spare), count, depth, depth, add);
	}
}

// Like multiply_matrix, for panels that hold the whole of the summed axis.
INLINE void multiply_runs(struct panels panels, int rounded, const struct array *matrix, struct part p, int64_t depth, const double *nf4, element *spare) {
	for (int64_t k = 0; k < depth; k += PRODUCT_DEPTH, panels.first += PRODUCT_PANEL)
		multiply_matrix(panels, rounded, matrix, p, k, least(PRODUCT_DEPTH, depth - k), k > 0, nf4, spare);
}

// Packs one panel of a product, from place k of its summed axis on.
INLINE void pack_term(words *panel, int rounded, const struct call *call, const struct product_plan *plan, const struct array *const *term, struct part p, int64_t k, int64_t depth, element *spare) {
	if (plan->form == MK_NK) {
		const int64_t summed = term[0]->size[1];
		(rounded ? round_across : pack_across)(panel, (const element *)term[0]->data + p.lane * summed + k, summed, p.lanes, depth);
	} else if (is_quantized(term[1])) {
		expand_rows(spare, term[1], call->settings + 1, k, depth, p.lane, PANEL);
		(rounded ? round_along : pack_stored)(panel, elements_view(spare), PANEL, p.lanes, depth);
	} else {
		const int64_t stride = plan->tiling.lanes;
		(rounded ? round_along : pack_stored)(panel, from_index(view_of(term[!plan->swapped]), k * stride + p.lane), stride, p.lanes, depth);
	}
}

// Sets the tiles to the product of term[0] and term[1], or adds it to them.
INLINE void multiply_term(struct panels panels, const struct call *call, const struct product_plan *plan, const struct array *const *term, struct part p, int add, words *spare) {
	if (is_quantized(term[0])) {
		for (int64_t lane = 0; lane < p.lanes; lane += PANEL) {
			const struct panels one = panel_at(panels, lane);
			multiply_int8(one.tile, term[1], p.row, p.rows, term[0], p.lane + lane, one.lanes, add, call->settings[17], one.first, (ints *)spare, PRODUCT_DEPTH / PER_WORD);
		}
		return;
	}
	const int64_t summed = term[0]->size[plan->form == KM_KN ? 0 : 1], all_rows = plan->tiling.rows;
	const int rounded = uses_int16(call, summed);
	for (int64_t k = 0; k < summed; k += PRODUCT_DEPTH, add = 1) {
		const int64_t depth = least(PRODUCT_DEPTH, summed - k);
		for (int64_t lane = 0; lane < p.lanes; lane += PANEL)
			pack_term(panel_at(panels, lane).first, rounded, call, plan, term, panel_part(p, lane), k, depth, (element *)spare);
		if (plan->form == KM_KN) multiply_transposed(panels.tile, (const element *)term[plan->swapped]->data + k * all_rows + p.row, all_rows, p.rows, panels.first, p.lanes, depth, add, spare);
		else multiply_matrix(panels, rounded, term[plan->form == MK_NK], p, k, depth, add, call->settings + 1, (element *)spare);
	}
}

// A slot is a panel and its tile.
INLINE int64_t product_slot(const struct product_plan *plan) { return PRODUCT_PANEL + plan->tiling.height * VECTORS; }

FUNCTION void product_task(const struct call *call, const void *planned, int64_t task, char *scratch) {
	const struct product_plan *plan = planned;
	const struct part p = part_of(plan, task);
	words *spare = take(&scratch, PRODUCT_PANEL * sizeof(words));
	words *strassen_scratch = take(&scratch, plan->strassen_bytes);
	const struct panels panels = {(words *)scratch, (floats *)scratch + PRODUCT_PANEL, p.lanes, product_slot(plan), strassen_scratch};
	for (int64_t i = 0; i + 1 < call->inputs; i += 2) multiply_term(panels, call, plan, call->in + i, p, i > 0, spare);

	const int across = plan->form == MK_NK || plan->swapped;
	for (int64_t lane = 0; lane < p.lanes; lane += PANEL) {
		const struct part one = panel_part(p, lane);
		const int64_t n = call->out[0]->size[1], at = across ? one.lane * n + one.row : one.row * n + one.lane;
		const float *base = call->inputs % 2 ? (const float *)call->in[call->inputs - 1]->data + at : NULL;
		(across ? unpack_across : unpack_along)(from_index(view_of(call->out[0]), at), base, n, panel_at(panels, lane).tile, one.rows, one.lanes);
	}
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
	const int64_t *size = call->out[0]->size;
	int swapped = form == KM_KN && size[1] <= PANEL / 2 && size[0] > size[1]; // as for LoRA's B, whose rank would leave most lanes idle
	for (int64_t i = 1; i < call->inputs; i += 2) swapped &= !needs_widening(view_of(call->in[i]));
	const int64_t lanes = size[form != MK_NK && !swapped], rows = size[form == MK_NK || swapped];
	int64_t depth = 0;
	for (int64_t i = 0; i + 1 < call->inputs; i += 2) depth += call->in[i]->size[form != KM_KN] * (is_quantized(call->in[i]) ? QUANTIZED_BLOCK : 1);
	if (is_brief(lanes, rows, depth)) call->threads = 1;
	if (form == MK_NK && lanes <= FEW_TOKENS && !is_rounded(call->in[1])) return few_tokens(call);
	// A weight's gradient sums over tokens. One token's outlying activation would round the others' away.
	if (form == KM_KN) call->int16 = 0;

	const int64_t width = strip_width(call, lanes, depth);
	struct product_plan plan = {form, swapped, tiling_of(lanes, rows, width, PRODUCT_HEIGHT, call->threads), strassen_bytes(call, width, depth)};
	const size_t scratch_bytes = (PRODUCT_PANEL + width / PANEL * product_slot(&plan)) * sizeof(words) + plan.strassen_bytes;
	run_tasks(call, product_task, &plan, plan.tiling.strips * plan.tiling.ranges, scratch_bytes);
}
