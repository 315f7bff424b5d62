// The gated delta rule, a token at a time; delta.go has its equations. A state's columns are independent, so a panel
// of them goes through the whole tree while it sits in the first-level cache. It is copied where the tree forks.
//
//   in: query and key [t, key heads, k], value [t, h, v], logs of decay and rate [t, h]

// A head's rows as floats, padded with zeros to whole panels.
struct head_rows {
	float *data;
	int64_t width, stride;
};

INLINE float *row_of(struct head_rows rows, int64_t t) { return rows.data + t * rows.stride; }
INLINE floats *panel_of(struct head_rows rows, int64_t t, int64_t column) { return (floats *)(row_of(rows, t) + column); }
INLINE size_t head_rows_bytes(int64_t tokens, int64_t width) { return tokens * pieces(width, PANEL) * PANEL_BYTES; }

INLINE struct head_rows new_rows(char **scratch, int64_t tokens, int64_t width) {
	return (struct head_rows){take(scratch, head_rows_bytes(tokens, width)), width, pieces(width, PANEL) * PANEL};
}

// Reads tokens [first, first + count) of the part of x [t, any heads, d] that belongs to one of all the heads.
FUNCTION struct head_rows read_head(char **scratch, const struct array *x, int64_t first, int64_t count, int64_t head, int64_t heads) {
	struct head_rows rows = new_rows(scratch, count, x->size[2]);
	for (int64_t t = 0; t < count; t++) {
		int64_t at = ((first + t) * x->size[1] + head / (heads / x->size[1])) * rows.width;
		for (int64_t i = 0; i < rows.stride; i += LANES) *panel_of(rows, t, i) = load_any(view_of(x), at + i, rows.width - i);
	}
	return rows;
}

FUNCTION void write_head(const struct array *x, int64_t first, int64_t count, int64_t head, struct head_rows rows) {
	for (int64_t t = 0; t < count; t++)
		for (int64_t i = 0; i < rows.width; i += LANES)
			store_any(view_of(x), ((first + t) * x->size[1] + head) * rows.width + i, *panel_of(rows, t, i), rows.width - i);
}

INLINE float row_product(struct head_rows a, struct head_rows b, int64_t t) {
	floats sum = splat(0);
	for (int64_t i = 0; i < a.width; i += LANES) sum += *panel_of(a, t, i) * *panel_of(b, t, i);
	return lane_sum(sum);
}

struct delta_head {
	struct head_rows query, key, value;
	float *decay, *rate, *match; // match is query·key
};

INLINE size_t delta_head_bytes(const struct call *call, int64_t tokens) {
	return 2 * head_rows_bytes(tokens, call->in[0]->size[2]) + head_rows_bytes(tokens, call->in[2]->size[2]) + 3 * (4 * tokens + 64);
}

FUNCTION struct delta_head read_delta_head(const struct call *call, char **scratch, int64_t first, int64_t count, int64_t head) {
	const int64_t heads = call->in[2]->size[1];
	struct delta_head h;
	h.query = read_head(scratch, call->in[0], first, count, head, heads);
	h.key = read_head(scratch, call->in[1], first, count, head, heads);
	h.value = read_head(scratch, call->in[2], first, count, head, heads);
	h.decay = take(scratch, 4 * count), h.rate = take(scratch, 4 * count), h.match = take(scratch, 4 * count);
	for (int64_t t = 0; t < count; t++) {
		h.decay[t] = expf(((const float *)call->in[3]->data)[(first + t) * heads + head]);
		h.rate[t] = expf(((const float *)call->in[4]->data)[(first + t) * heads + head]);
		h.match[t] = row_product(h.query, h.key, t);
	}
	return h;
}

#define EACH_OF_PANEL UNROLL for (int v = 0; v < VECTORS; v++)

// Sets by_a to Sᵀ·a and by_b to Sᵀ·b, for a panel S [height][PANEL].
INLINE void read_state(const floats *state, int64_t height, const float *a, const float *b, floats *by_a, floats *by_b) {
	EACH_OF_PANEL by_a[v] = by_b[v] = splat(0);
	for (int64_t r = 0; r < height; r++) {
		EACH_OF_PANEL {
			by_a[v] += state[r * VECTORS + v] * a[r];
			by_b[v] += state[r * VECTORS + v] * b[r];
		}
	}
}

// S ← decay·S + a·xᵀ
INLINE void write_state(floats *restrict state, int64_t height, float decay, const float *restrict a, const floats *restrict x) {
	for (int64_t r = 0; r < height; r++) EACH_OF_PANEL state[r * VECTORS + v] = state[r * VECTORS + v] * decay + x[v] * a[r];
}

// Runs one token on one panel of columns.
INLINE void delta_token(floats *state, const struct delta_head *h, int64_t t, int64_t column, floats *output, floats *saved_update) {
	floats by_key[VECTORS], by_query[VECTORS], update[VECTORS];
	read_state(state, h->key.width, row_of(h->key, t), row_of(h->query, t), by_key, by_query);
	EACH_OF_PANEL {
		update[v] = h->rate[t] * (panel_of(h->value, t, column)[v] - h->decay[t] * by_key[v]);
		output[v] = h->decay[t] * by_query[v] + h->match[t] * update[v];
		saved_update[v] = update[v];
	}
	write_state(state, h->key.width, h->decay[t], row_of(h->key, t), update);
}

// Copies a panel to its columns of a whole state [height][width].
FUNCTION void store_state(float *whole, const floats *state, int64_t height, int64_t width, int64_t column) {
	for (int64_t r = 0; r < height; r++)
		EACH_OF_PANEL store_any(wide_view(whole), r * width + column + v * LANES, state[r * VECTORS + v], width - column - v * LANES);
}

//   in, also: states [r, h, k, v]
//   out:      output [r, h, v], and the states in their own memory
FUNCTION void delta_step_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t heads = call->in[2]->size[1], row = task / heads, head = task % heads;
	struct delta_head h = read_delta_head(call, &scratch, row, 1, head);
	const int64_t height = h.key.width, width = h.value.width;
	struct head_rows output = new_rows(&scratch, 1, width);
	floats *state = take(&scratch, height * PANEL_BYTES), unused[VECTORS];
	float *whole = (float *)call->out[1]->data + task * height * width;
	for (int64_t column = 0; column < width; column += PANEL) {
		for (int64_t r = 0; r < height; r++)
			EACH_OF_PANEL state[r * VECTORS + v] = load_floats(whole + r * width + column + v * LANES, width - column - v * LANES);
		delta_token(state, &h, 0, column, panel_of(output, 0, column), unused);
		store_state(whole, state, height, width, column);
	}
	write_head(call->out[0], row, 1, head, output);
}

FUNCTION void delta_step(struct call *call) {
	const int64_t *size = call->in[2]->size;
	run_tasks(call, delta_step_task, NULL, size[0] * size[1], delta_head_bytes(call, 1) + head_rows_bytes(1, size[2]) + call->in[0]->size[2] * PANEL_BYTES);
}
