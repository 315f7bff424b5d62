// Linear layers that read one input, each with its adapter and bias. The input is normed or gated as it is packed, once for all of
// them, and an adapter's low-rank activations are used where they arise. Sums keep product.h's order.
//
//   in:       x [t, k], and any gain or up; for each layer its weight [n, k], any LoRA A [r, k] and B [n, r], and any bias [n];
//             and any base [t, n] for a lone layer
//   out:      for each layer its result [t, n], and any low-rank activations [t, r]
//   settings: NF4's 16 levels; a prologue and three settings of its row kernel; for each layer, whether it has an adapter and a bias
//
// A task is one panel of tokens, and a range of the rows of all the weights.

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

// What a thread keeps from one task to the next.
struct packed_input {
	int64_t *end; // of the tokens that it holds; 0 for none
	words *panel, *lows;
};

INLINE size_t project_bytes(const struct project_plan *plan) {
	const size_t spare_rows = LANES > EXPANDED_ROWS ? LANES : EXPANDED_ROWS;
	const size_t panel_rows = (plan->depth + plan->ranks) / PER_WORD + plan->tile_rows;
	return 64 + panel_rows * PANEL_BYTES + spare_rows * plan->depth * sizeof(element);
}

// Spare takes LANES rows of the input.
INLINE void pack_input(words *panel, const struct call *call, const struct project_plan *plan, struct part p, element *spare) {
	const int64_t depth = plan->depth;
	const struct view x = view_of(call->in[0]), second = view_of(call->in[1]);
	if (plan->prologue == AS_GIVEN) return pack_across(panel, (const element *)x.data + p.lane * depth, depth, p.lanes, depth);
	for (int64_t v = 0; v * LANES < p.lanes; v++) {
		const int64_t count = least(LANES, p.lanes - v * LANES);
		for (int64_t i = 0; i < count; i++) {
			const struct view to = elements_view(spare + i * depth);
			const int64_t at = (p.lane + v * LANES + i) * depth;
			if (plan->prologue == NORMED) normalize(to, from_index(x, at), second, (struct view){0}, depth, call->settings + PROLOGUE_SETTINGS);
			else apply_gate(to, from_index(x, at), from_index(second, at), depth, call->settings + PROLOGUE_SETTINGS);
		}
		pack_across(panel + v, spare, depth, count, depth);
	}
}

// Multiplies the packed input by a part of a matrix [n, k].
INLINE void multiply_input(floats *tile, const struct call *call, const struct array *matrix, struct part p, const words *panel, element *spare) {
	const int64_t depth = call->in[0]->size[1];
	for (int64_t k = 0; k < depth; k += PRODUCT_DEPTH)
		multiply_weights(tile, matrix, p, k, least(PRODUCT_DEPTH, depth - k), panel + k / PER_WORD * VECTORS, k > 0, call->settings, spare);
}

// Computes the adapters' low-rank activations, as the panels that their B matrices multiply.
INLINE void pack_lows(struct packed_input input, const struct call *call, const struct project_plan *plan, struct part p, floats *tile) {
	for (const struct linear *l = plan->layers; l < plan->layers + plan->count; l++) {
		if (!l->low) continue;
		const int64_t rank = l->low->size[1];
		words *low = input.lows + l->first_rank / PER_WORD * VECTORS;
		multiply_input(tile, call, l->lora_a, (struct part){p.lane, p.lanes, 0, rank}, input.panel, NULL);
		for (int64_t r = 0; r < rank; r += PER_WORD)
			for (int v = 0; v * LANES < p.lanes; v++) low[r / PER_WORD * VECTORS + v] = word_of(tile[r * VECTORS + v], tile[(r + BF16) * VECTORS + v]);
	}
}

// Without a base, unpack_across only moves its floats, so it serves for words too.
INLINE void store_lows(struct packed_input input, const struct project_plan *plan, struct part p) {
	for (const struct linear *l = plan->layers; l < plan->layers + plan->count; l++) {
		if (!l->low) continue;
		const int64_t length = l->low->size[1] / PER_WORD;
		const words *low = input.lows + l->first_rank / PER_WORD * VECTORS;
		unpack_across(wide_view((float *)l->low->data + p.lane * length), NULL, length, (const floats *)low, length, p.lanes);
	}
}

INLINE void apply_linear(floats *tile, const struct call *call, const struct project_plan *plan, const struct linear *l, struct part p, struct packed_input input, element *spare) {
	multiply_input(tile, call, l->weight, p, input.panel, spare);
	if (l->low) multiply_weights(tile, l->lora_b, p, 0, l->low->size[1], input.lows + l->first_rank / PER_WORD * VECTORS, 1, NULL, NULL);
	for (int64_t r = 0; l->bias && r < p.rows; r++)
		for (int v = 0; v * LANES < p.lanes; v++) tile[r * VECTORS + v] += ((const float *)l->bias->data)[p.row + r];
	const int64_t n = l->result->size[1], at = p.lane * n + p.row;
	unpack_across(from_index(view_of(l->result), at), plan->base ? (const float *)plan->base->data + at : NULL, n, tile, p.rows, p.lanes);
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
	struct packed_input input;
	input.end = take(&scratch, sizeof *input.end);
	input.panel = take(&scratch, plan->depth / PER_WORD * PANEL_BYTES);
	input.lows = take(&scratch, plan->ranks / PER_WORD * PANEL_BYTES);
	floats *tile = take(&scratch, plan->tile_rows * PANEL_BYTES);
	element *spare = (element *)scratch;

	if (*input.end != p.lane + p.lanes) {
		pack_input(input.panel, call, plan, p, spare);
		pack_lows(input, call, plan, p, tile);
		*input.end = p.lane + p.lanes;
	}
	if (range == 0) store_lows(input, plan, p);
	for (const struct linear *l = plan->layers; l < plan->layers + plan->count; l++)
		if (part_in(l, p).rows > 0) apply_linear(tile, call, plan, l, part_in(l, p), input, spare);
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
	plan.tiling = tiling_of(tokens, rows, tokens > PANEL ? PROJECT_HEIGHT : PRODUCT_HEIGHT, call->threads);
	plan.tile_rows = plan.tiling.height + plan.ranks;
	run_tasks(call, project_task, &plan, plan.tiling.panels * plan.tiling.ranges, project_bytes(&plan));
}
