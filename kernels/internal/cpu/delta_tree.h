// The delta rule of delta.h over a tree, and its backward pass.
//
//   in, also: depths and ends [t]

// A panel of state on its way through a tree, with a stack of one for each fork above it.
struct walk {
	const int32_t *depths, *ends;
	int64_t height, stacked;
	floats *state, *stack;
	int32_t *stack_depths;
};

INLINE int is_first_child(const int32_t *depths, int64_t t) { return depths[t] > 0 && depths[t] == depths[t - 1] + 1; }
INLINE int is_fork(const int32_t *ends, int64_t t) { return t + 1 < ends[t] && ends[t + 1] < ends[t]; }
INLINE floats *top_state(struct walk *w) { return w->stack + (w->stacked - 1) * w->height * VECTORS; }

INLINE int64_t count_forks(const struct call *call) {
	int64_t forks = 0;
	for (int64_t t = 0; t < call->in[6]->size[0]; t++) forks += is_fork(call->in[6]->data, t);
	return forks;
}

INLINE size_t walk_bytes(const struct call *call, int64_t height) { return (1 + count_forks(call)) * (height * PANEL_BYTES + 64); }

INLINE struct walk new_walk(const struct call *call, char *scratch, int64_t height) {
	struct walk w = {call->in[5]->data, call->in[6]->data, height};
	w.stack_depths = take(&scratch, 4 * count_forks(call));
	w.state = take(&scratch, height * PANEL_BYTES);
	w.stack = (floats *)scratch;
	return w;
}

INLINE void push_state(struct walk *w, int32_t depth) {
	w->stack_depths[w->stacked++] = depth;
	memcpy(top_state(w), w->state, w->height * PANEL_BYTES);
}

// Going down, a node starts from its parent's state.
INLINE void descend_to(struct walk *w, int64_t t) {
	if (t > 0 && is_fork(w->ends, t - 1)) push_state(w, w->depths[t - 1]);
	if (is_first_child(w->depths, t)) return;
	while (w->stacked && w->stack_depths[w->stacked - 1] >= w->depths[t]) w->stacked--;
	if (w->stacked) memcpy(w->state, top_state(w), w->height * PANEL_BYTES);
	else memset(w->state, 0, w->height * PANEL_BYTES);
}

INLINE void add_state(floats *to, const floats *from, int64_t height) {
	for (int64_t i = 0; i < height * VECTORS; i++) to[i] += from[i];
}

// Going up, a node starts from the sum of its children's. The first child's is at hand, and the stack has the others'.
INLINE void ascend_to(struct walk *w, int64_t t) {
	if (w->ends[t] == t + 1) memset(w->state, 0, w->height * PANEL_BYTES);
	if (!is_fork(w->ends, t)) return;
	add_state(w->state, top_state(w), w->height);
	w->stacked--;
}

INLINE void ascend_from(struct walk *w, int64_t t) {
	if (w->depths[t] == 0 || is_first_child(w->depths, t)) return;
	if (w->stacked && w->stack_depths[w->stacked - 1] == w->depths[t] - 1) add_state(top_state(w), w->state, w->height);
	else push_state(w, w->depths[t] - 1);
}

//   in, optionally: nodes [n]
//   out:            output and updates [t, h, v], and with nodes their states [n, h, k, v]
FUNCTION void tree_delta_task(const struct call *call, const void *plan, int64_t head, char *scratch) {
	const int64_t tokens = call->in[2]->size[0], heads = call->in[2]->size[1], wanted = call->inputs > 7 ? call->in[7]->size[0] : 0;
	struct delta_head h = read_delta_head(call, &scratch, 0, tokens, head);
	const int64_t height = h.key.width, width = h.value.width;
	struct head_rows output = new_rows(&scratch, tokens, width), updates = new_rows(&scratch, tokens, width);
	float *states = wanted ? (float *)call->out[2]->data + head * height * width : NULL;
	for (int64_t n = 0; n < wanted; n++) memset(states + n * heads * height * width, 0, 4 * height * width);
	for (int64_t column = 0; column < width; column += PANEL) {
		struct walk w = new_walk(call, scratch, height);
		for (int64_t t = 0; t < tokens; t++) {
			descend_to(&w, t);
			delta_token(w.state, &h, t, column, panel_of(output, t, column), panel_of(updates, t, column));
			for (int64_t n = 0; n < wanted; n++)
				if (((const int32_t *)call->in[7]->data)[n] == t) store_state(states + n * heads * height * width, w.state, height, width, column);
		}
	}
	write_head(call->out[0], 0, tokens, head, output);
	write_head(call->out[1], 0, tokens, head, updates);
}

FUNCTION void tree_delta(struct call *call) {
	const int64_t *size = call->in[2]->size;
	run_tasks(call, tree_delta_task, NULL, size[1], delta_head_bytes(call, size[0]) + 2 * head_rows_bytes(size[0], size[2]) + walk_bytes(call, call->in[0]->size[2]));
}

// The backward pass keeps no states. With E for the gradient of a token's state that comes from its children:
//
//   du = Eᵀ·key + (query·key)·dOutput      dValue = β·du
//   dKey = E·u + (dOutput·u)·query − α·S·dValue      dQuery = α·S·dOutput + (dOutput·u)·key
//   its parent's E gets α·(E + query·dOutputᵀ − key·dValueᵀ)
//
// A sum across lanes is slow, so the products with E and S on the left take walks of their own, with transposed panels.
struct delta_gradients {
	struct head_rows updates, d_output;
	struct head_rows d_query, d_key, d_value;
	float *d_log_decay, *d_log_rate;
	float *along; // dOutput·u
};

// Gives Eᵀ·reader, and sets E to decay·(E + a·xᵀ − b·yᵀ).
INLINE void read_and_unwind(floats *restrict state, int64_t height, float decay, const float *reader, floats *restrict read,
	const float *a, const floats *restrict x, const float *b, const floats *restrict y) {
	EACH_OF_PANEL read[v] = splat(0);
	for (int64_t r = 0; r < height; r++) {
		EACH_OF_PANEL {
			floats before = state[r * VECTORS + v];
			read[v] += before * reader[r];
			state[r * VECTORS + v] = (before + x[v] * a[r] - y[v] * b[r]) * decay;
		}
	}
}

FUNCTION void value_gradients(struct walk w, const struct delta_head *h, const struct delta_gradients *g, int64_t tokens, int64_t column) {
	for (int64_t t = tokens - 1; t >= 0; t--) {
		ascend_to(&w, t);
		floats by_key[VECTORS], unused[VECTORS], d_output[VECTORS], d_value[VECTORS], d_log_rate = splat(0);
		read_state(w.state, w.height, row_of(h->key, t), row_of(h->key, t), by_key, unused);
		EACH_OF_PANEL {
			d_output[v] = panel_of(g->d_output, t, column)[v];
			floats d_update = by_key[v] + h->match[t] * d_output[v];
			d_value[v] = panel_of(g->d_value, t, column)[v] = h->rate[t] * d_update;
			d_log_rate += d_update * panel_of(g->updates, t, column)[v];
		}
		g->d_log_rate[t] += lane_sum(d_log_rate);
		read_and_unwind(w.state, w.height, h->decay[t], row_of(h->key, t), unused, row_of(h->query, t), d_output, row_of(h->key, t), d_value);
		ascend_from(&w, t);
	}
}

// Every read of the state grows with the product of the decays so far, and every write shrinks with it. So the gradient of that
// product's log is query·dQuery + key·(dKey from reading − dKey from writing), and these two functions add it up in d_log_decay.
FUNCTION void writing_gradients(struct walk w, const struct delta_head *h, const struct delta_gradients *g, int64_t tokens, int64_t column) {
	for (int64_t t = tokens - 1; t >= 0; t--) {
		ascend_to(&w, t);
		floats by_update[VECTORS], query[VECTORS], key[VECTORS], d_log = splat(0);
		EACH_OF_PANEL query[v] = panel_of(h->query, t, column)[v], key[v] = panel_of(h->key, t, column)[v];
		read_and_unwind(w.state, w.height, h->decay[t], row_of(g->updates, t), by_update, row_of(g->d_output, t), query, row_of(g->d_value, t), key);
		EACH_OF_PANEL {
			panel_of(g->d_key, t, column)[v] = by_update[v] + g->along[t] * query[v];
			d_log -= key[v] * by_update[v]; // a token's reading of its own write has no decay
		}
		g->d_log_decay[t] += lane_sum(d_log);
		ascend_from(&w, t);
	}
}

FUNCTION void reading_gradients(struct walk w, const struct delta_head *h, const struct delta_gradients *g, int64_t tokens, int64_t column) {
	for (int64_t t = 0; t < tokens; t++) {
		descend_to(&w, t);
		floats by_output[VECTORS], by_value[VECTORS], key[VECTORS], d_log = splat(0);
		read_state(w.state, w.height, row_of(g->d_output, t), row_of(g->d_value, t), by_output, by_value);
		EACH_OF_PANEL {
			key[v] = panel_of(h->key, t, column)[v];
			panel_of(g->d_query, t, column)[v] = h->decay[t] * by_output[v] + g->along[t] * key[v];
			panel_of(g->d_key, t, column)[v] -= h->decay[t] * by_value[v];
			d_log += panel_of(h->query, t, column)[v] * by_output[v] - key[v] * by_value[v];
		}
		g->d_log_decay[t] += h->decay[t] * lane_sum(d_log);
		write_state(w.state, w.height, h->decay[t], row_of(g->updates, t), key);
	}
}

//   in, also: updates and dOutput [t, h, v]
//   out:      dQuery and dKey [t, h, k], dValue [t, h, v], and the gradients of the two logs [t, h]
FUNCTION void tree_delta_backward_task(const struct call *call, const void *plan, int64_t head, char *scratch) {
	const int64_t tokens = call->in[2]->size[0], heads = call->in[2]->size[1];
	struct delta_head h = read_delta_head(call, &scratch, 0, tokens, head);
	struct delta_gradients g;
	g.updates = read_head(&scratch, call->in[7], 0, tokens, head, heads);
	g.d_output = read_head(&scratch, call->in[8], 0, tokens, head, heads);
	g.d_query = new_rows(&scratch, tokens, h.key.width), g.d_key = new_rows(&scratch, tokens, h.key.width);
	g.d_value = new_rows(&scratch, tokens, h.value.width);
	g.d_log_decay = take(&scratch, 4 * tokens), g.d_log_rate = take(&scratch, 4 * tokens), g.along = take(&scratch, 4 * tokens);
	for (int64_t t = 0; t < tokens; t++) g.d_log_decay[t] = g.d_log_rate[t] = 0, g.along[t] = row_product(g.d_output, g.updates, t);

	for (int64_t column = 0; column < h.value.width; column += PANEL) value_gradients(new_walk(call, scratch, h.key.width), &h, &g, tokens, column);
	for (int64_t column = 0; column < h.key.width; column += PANEL) {
		writing_gradients(new_walk(call, scratch, h.value.width), &h, &g, tokens, column);
		reading_gradients(new_walk(call, scratch, h.value.width), &h, &g, tokens, column);
	}

	const int32_t *ends = call->in[6]->data;
	for (int64_t t = tokens - 1; t >= 0; t--) { // a token's decay is a factor for all its descendants
		for (int64_t child = t + 1; child < ends[t]; child = ends[child]) g.d_log_decay[t] += g.d_log_decay[child];
		((float *)call->out[3]->data)[t * heads + head] = g.d_log_decay[t];
		((float *)call->out[4]->data)[t * heads + head] = g.d_log_rate[t];
	}
	write_head(call->out[0], 0, tokens, head, g.d_query);
	write_head(call->out[1], 0, tokens, head, g.d_key);
	write_head(call->out[2], 0, tokens, head, g.d_value);
}

FUNCTION void tree_delta_backward(struct call *call) {
	const int64_t *size = call->in[2]->size, key_width = call->in[0]->size[2];
	size_t rows = 2 * delta_head_bytes(call, size[0]) + 2 * head_rows_bytes(size[0], size[2]);
	run_tasks(call, tree_delta_backward_task, NULL, size[1], rows + walk_bytes(call, key_width > size[2] ? key_width : size[2]));
}
