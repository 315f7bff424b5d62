// Linear layers that read one input, each with its adapter and bias. The input is normed or gated as it is packed, once for all of
// them, and an adapter's low-rank activations are used where they arise. Sums keep product.h's order,
// but B matrices are always multiplied as they are, and never in int16.
//
//   in:       x [t, k], and any gain or up; for each layer its weight [n, k], any LoRA A [r, k] and B [n, r], and any bias [n];
//             and any base [t, n] for a lone layer
//   out:      for each layer its result [t, n], and any low-rank activations [t, r]
//   settings: NF4's 16 levels; a prologue and three settings of its row kernel; for each layer, whether it has an adapter and a bias
//
// A task is a strip of panels of tokens, and a range of the rows of all the weights.

#define PROJECT_HEIGHT 192 // tasks can be short, since a thread packs a panel only once

enum { PROLOGUE = 16, PROLOGUE_SETTINGS, LAYER_SETTINGS = PROLOGUE_SETTINGS + 3 }; // places among the settings

struct linear {
	const struct array *weight, *lora_a, *lora_b, *bias, *result, *low;
	int64_t first_row, first_rank; // among those of all the layers
};

struct project_plan {
	enum prologue prologue;
	const struct linear *layers;
	const struct array *base;
	int64_t count, depth, ranks, tile_rows;
	struct tiling tiling;
};

// A slot holds a panel of the input, then the panels of the low-rank activations, and then a tile.
INLINE int64_t project_slot(const struct project_plan *plan) { return ((plan->depth + plan->ranks) / PER_WORD + plan->tile_rows) * VECTORS; }

INLINE struct panels lows_of(struct panels input, const struct project_plan *plan, const struct linear *l) {
	input.first += (plan->depth + l->first_rank) / PER_WORD * VECTORS;
	return input;
}

INLINE size_t project_bytes(const struct call *call, const struct project_plan *plan) {
	const size_t spare_rows = LANES > EXPANDED_ROWS ? LANES : EXPANDED_ROWS;
	const size_t slots = plan->tiling.width / PANEL * project_slot(plan) * sizeof(words);
	return 64 + slots + strassen_bytes(call, plan->tiling.width, plan->depth) + spare_rows * plan->depth * sizeof(element);
}

typedef void packer(words *panel, const element *from, int64_t stride, int64_t lanes, int64_t depth);

// Spare takes LANES rows of the input.
INLINE void pack_input(words *panel, const struct call *call, const struct project_plan *plan, struct part p, element *spare) {
	const int64_t depth = plan->depth;
	const struct view x = view_of(call->in[0]), second = view_of(call->in[1]);
	packer *const pack = uses_int16(call, depth) ? round_across : pack_across;
	if (plan->prologue == AS_GIVEN) return pack(panel, (const element *)x.data + p.lane * depth, depth, p.lanes, depth);
	for (int64_t v = 0; v * LANES < p.lanes; v++) {
		const int64_t count = least(LANES, p.lanes - v * LANES);
		for (int64_t i = 0; i < count; i++) {
			const struct view to = elements_view(spare + i * depth);
			const int64_t at = (p.lane + v * LANES + i) * depth;
			if (plan->prologue == NORMED) normalize(to, from_index(x, at), second, (struct view){0}, depth, call->settings + PROLOGUE_SETTINGS);
			else apply_gate(to, from_index(x, at), from_index(second, at), depth, call->settings + PROLOGUE_SETTINGS);
		}
		pack(panel + v, spare, depth, count, depth);
	}
}

// Multiplies the packed input by a part of a matrix [n, k].
INLINE void multiply_input(struct panels input, const struct call *call, const struct array *matrix, struct part p, element *spare) {
	const int64_t depth = call->in[0]->size[1];
	multiply_runs(input, uses_int16(call, depth), matrix, p, depth, call->settings, spare);
}

// Computes a layer's low-rank activations, as the panels that its B matrix multiplies.
INLINE void pack_lows(struct panels input, const struct call *call, const struct project_plan *plan, const struct linear *l, struct part p) {
	const int64_t rank = l->low->size[1];
	multiply_input(input, call, l->lora_a, (struct part){p.lane, p.lanes, 0, rank}, NULL);
	for (int64_t lane = 0; lane < p.lanes; lane += PANEL) {
		const struct panels low = panel_at(lows_of(input, plan, l), lane);
		for (int64_t r = 0; r < rank; r += PER_WORD)
			for (int v = 0; v * LANES < low.lanes; v++) low.first[r / PER_WORD * VECTORS + v] = word_of(low.tile[r * VECTORS + v], low.tile[(r + BF16) * VECTORS + v]);
	}
}

// Without a base, unpack_across only moves its floats, so it serves for words too.
INLINE void store_lows(struct panels lows, const struct linear *l, struct part p) {
	const int64_t length = l->low->size[1] / PER_WORD;
	for (int64_t lane = 0; lane < p.lanes; lane += PANEL) {
		const struct panels low = panel_at(lows, lane);
		unpack_across(wide_view((float *)l->low->data + (p.lane + lane) * length), NULL, length, (const floats *)low.first, length, low.lanes);
	}
}

INLINE void apply_linear(struct panels input, const struct call *call, const struct project_plan *plan, const struct linear *l, struct part p, element *spare) {
	multiply_input(input, call, l->weight, p, spare);
	if (l->low) multiply_matrix(lows_of(input, plan, l), 0, l->lora_b, p, 0, l->low->size[1], 1, NULL, NULL);
	for (int64_t lane = 0; lane < p.lanes; lane += PANEL) {
		const struct panels one = panel_at(input, lane);
		for (int64_t r = 0; l->bias && r < p.rows; r++)
			for (int v = 0; v * LANES < one.lanes; v++) one.tile[r * VECTORS + v] += ((const float *)l->bias->data)[p.row + r];
		const int64_t n = l->result->size[1], at = (p.lane + lane) * n + p.row;
		unpack_across(from_index(view_of(l->result), at), plan->base ? (const float *)plan->base->data + at : NULL, n, one.tile, p.rows, one.lanes);
	}
}

// The rows of a task that are one layer's, counted from its first.
INLINE struct part part_in(const struct linear *l, struct part p) {
	const int64_t start = p.row > l->first_row ? p.row - l->first_row : 0, end = least(p.row + p.rows - l->first_row, l->result->size[1]);
	return (struct part){p.lane, p.lanes, start, end - start};
}

FUNCTION void project_task(const struct call *call, const void *planned, int64_t task, char *scratch) {
	const struct project_plan *plan = planned;
	const int64_t range = task % plan->tiling.ranges;
	const struct part p = part_at(&plan->tiling, task / plan->tiling.ranges, range);
	const struct linear *const layers_end = plan->layers + plan->count;

	// A thread keeps its panels from one task to the next.
	int64_t *packed_end = take(&scratch, sizeof *packed_end); // of the tokens in them; 0 for none
	struct panels input = {.lanes = p.lanes, .slot = project_slot(plan)};
	input.first = take(&scratch, plan->tiling.width / PANEL * input.slot * sizeof(words));
	input.tile = (floats *)input.first + input.slot - plan->tile_rows * VECTORS;
	input.strassen_scratch = take(&scratch, strassen_bytes(call, plan->tiling.width, plan->depth));
	element *spare = (element *)scratch;

	if (*packed_end != p.lane + p.lanes) {
		for (int64_t lane = 0; lane < p.lanes; lane += PANEL) pack_input(panel_at(input, lane).first, call, plan, panel_part(p, lane), spare);
		for (const struct linear *l = plan->layers; l < layers_end; l++)
			if (l->low) pack_lows(input, call, plan, l, p);
		*packed_end = p.lane + p.lanes;
	}
	for (const struct linear *l = plan->layers; l < layers_end; l++) {
		if (l->low && range == 0) store_lows(lows_of(input, plan, l), l, p);
		if (part_in(l, p).rows > 0) apply_linear(input, call, plan, l, part_in(l, p), spare);
	}
}

FUNCTION void project(struct call *call) {
	struct linear layers[call->outputs];
	struct project_plan plan = {call->settings[PROLOGUE], layers, .depth = call->in[0]->size[1]};
	const struct array *const *in = call->in + 1 + (plan.prologue != AS_GIVEN), *const *out = call->out;
	int64_t rows = 0;
	for (const double *has = call->settings + LAYER_SETTINGS; out < call->out + call->outputs; has += 2) {
		struct linear l = {.first_row = rows, .first_rank = plan.ranks};
		l.weight = *in++;
		l.result = *out++;
		rows += l.result->size[1];
		if (has[0]) {
			l.lora_a = *in++;
			l.lora_b = *in++;
			l.low = *out++;
			plan.ranks += l.low->size[1];
		}
		if (has[1]) l.bias = *in++;
		layers[plan.count++] = l;
	}
	if (in < call->in + call->inputs) plan.base = *in;

	const int64_t tokens = call->in[0]->size[0];
	if (is_brief(tokens, rows, plan.depth)) call->threads = 1;
	const int64_t width = strip_width(call, tokens, plan.depth);
	// Strassen's algorithm makes its right operands again in each task, so it needs long tasks.
	const int by_strassen = uses_int16(call, plan.depth) && suits_strassen(width, rows, plan.depth);
	plan.tiling = tiling_of(tokens, rows, width, tokens > PANEL && !by_strassen ? PROJECT_HEIGHT : PRODUCT_HEIGHT, call->threads);
	plan.tile_rows = plan.tiling.height + plan.ranks;
	run_tasks(call, project_task, &plan, plan.tiling.strips * plan.tiling.ranges, project_bytes(call, &plan));
}
