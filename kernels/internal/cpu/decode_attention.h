// Attention of one new token a row, in two rounds. First the rows of each prompt share a panel and
// read its keys once. Then each row reads its own, and joins the two results.
//
//   in:       query [r, h, g, d]; each row's seat [r], which is its prompt times lanes and some more;
//             keys and values [slots, h, k, d] and ages [r, k], of the prompts and then of the rows
//   out:      [r, h, g, d]; room for the first round's mean values [r, h, g, d] and logs of denominators [r, h, g]
//   settings: the window or 0, and the lanes
//
// The rows of a prompt have the same keys from its first column on, at ages that differ by a constant.

// A panel of queries that read one slot of a cache. Query q is number (first + q) % g of rows[(first + q) / g].
struct readers {
	const int32_t *rows;
	int32_t slot, first, lanes;
};

INLINE int64_t query_index(const struct call *call, struct readers r, int64_t head, int64_t q) {
	const int64_t *size = call->in[0]->size;
	return (r.rows[(r.first + q) / size[2]] * size[1] + head) * size[2] + (r.first + q) % size[2];
}

// Writes each query's mean value and log of the denominator. One that sees no key gets 0 and MASKED.
FUNCTION void read_cache(const struct call *call, const struct array *const *cache, struct readers r, int64_t head, float *means, float *log_sums, char *scratch) {
	const int64_t *size = call->in[0]->size, width = size[3], columns = cache[0]->size[2], at = (r.slot * size[1] + head) * columns * width;
	const int32_t *all_ages = cache[2]->data, *ages = all_ages + r.rows[0] * columns, window = call->settings[0];
	element *queries = take(&scratch, width * PANEL_BYTES);
	ints older[VECTORS] = {0}; // how much older a key is to each query than to the first row
	for (int64_t q = 0; q < r.lanes; q++) {
		memcpy(queries + q * width, (const element *)call->in[0]->data + query_index(call, r, head, q) * width, width * sizeof(element));
		older[q / LANES][q % LANES] = all_ages[r.rows[(r.first + q) / size[2]] * columns] - ages[0];
	}
	element *spare = take(&scratch, KEYS * width * sizeof(element));
	struct softmax s;
	start_softmax(&s, &scratch, queries, r.lanes, width, 1 / sqrtf(width));
	for (int64_t key = 0, count; key < columns; key += count ? count : 1) {
		for (count = 0; count < KEYS && key + count < columns && ages[key + count] >= 0;) count++;
		if (!count) continue;
		const struct cached keys = cached_at(cache[0], at + key * width), values = cached_at(cache[1], at + key * width);
		// The runs are too short for the processor to foresee.
		for (int64_t i = 0; i < count * width * cached_size(keys); i += 64) __builtin_prefetch(keys.data + i), __builtin_prefetch(values.data + i, 0, 2);
		multiply(s.scores, stored_rows(as_elements(keys, count * width, spare), count, width), s.queries, r.lanes, width, 0);
		for (int v = 0; window && v * LANES < r.lanes; v++)
			for (int64_t k = 0; k < count; k++)
				s.scores[k * VECTORS + v] = choose(older[v] + ages[key + k] < window, s.scores[k * VECTORS + v], splat(MASKED));
		absorb(&s, count);
		mix_in(&s, 1, elements_view(as_elements(values, count * width, spare)), count);
	}
	if (s.started) return finish_softmax(&s, log_sums, wide_view(means));
	memset(means, 0, 4 * r.lanes * width);
	for (int64_t q = 0; q < r.lanes; q++) log_sums[q] = MASKED;
}

FUNCTION void prompt_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t *size = call->in[0]->size, head = task % size[1], width = size[3];
	struct readers r = ((const struct readers *)plan)[task / size[1]];
	float *means = take(&scratch, width * PANEL_BYTES), log_sums[PANEL];
	read_cache(call, call->in + 2, r, head, means, log_sums, scratch);
	for (int64_t q = 0; q < r.lanes; q++) {
		memcpy((float *)call->out[1]->data + query_index(call, r, head, q) * width, means + q * width, 4 * width);
		((float *)call->out[2]->data)[query_index(call, r, head, q)] = log_sums[q];
	}
}

INLINE int reads_prompt(const struct call *call, int64_t row) { return ((const int32_t *)call->in[4]->data)[row * call->in[4]->size[1]] >= 0; }

// With so few queries to a prompt, each row reads it alone, and there is no first round.
INLINE int shares_prompts(const struct call *call) { return call->settings[1] * call->in[0]->size[2] > 12; }

// What a row reads by itself.
struct row_reading {
	int64_t row, slot;
	struct stretch prompt, own; // the first is empty if the first round reads it
};

INLINE struct stretch stretch_of(const struct call *call, const struct array *ages, int64_t row) {
	return visible_keys((const int32_t *)ages->data + row * ages->size[1], ages->size[1], call->settings[0]);
}

INLINE struct context context_of(const struct array *const *cache, int64_t slot, int64_t head, struct stretch seen) {
	const int64_t *size = cache[0]->size, at = (slot * size[1] + head) * size[2] * size[3];
	return (struct context){cached_at(cache[0], at), cached_at(cache[1], at), seen};
}

struct task_contexts {
	struct context prompt, own;
};

// A task is one head of one row.
INLINE struct task_contexts contexts_of(const struct call *call, const struct row_reading *readings, int64_t task) {
	const int64_t heads = call->in[0]->size[1], head = task % heads;
	const struct row_reading *r = &readings[task / heads];
	return (struct task_contexts){context_of(call->in + 2, r->slot, head, r->prompt), context_of(call->in + 5, r->row, head, r->own)};
}

INLINE struct prefetcher prefetcher_of(const struct task_contexts *now, const struct task_contexts *next, int64_t width, int is_prompt_new) {
	struct prefetcher p = {all_of(&next->prompt, width), all_of(&next->own, width)};
	if (!is_prompt_new) p.first.lines = 0;
	p.lines_per_vector = pieces(p.first.lines + p.second.lines, 1 + (now->prompt.seen.count + now->own.seen.count) / LANES);
	return p;
}

FUNCTION void own_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t *size = call->in[0]->size, group = size[2], width = size[3];
	const struct row_reading *readings = plan;
	const int64_t next_task = least(task + 1, size[0] * size[1] - 1), next_reading = next_task / size[1];
	const struct task_contexts now = contexts_of(call, readings, task), next = contexts_of(call, readings, next_task);
	struct prefetcher ahead = prefetcher_of(&now, &next, width, next_reading == 0 || readings[next_reading].slot != readings[next_reading - 1].slot);
	const int64_t row = readings[task / size[1]].row, first_query = (row * size[1] + task % size[1]) * group;
	const int prompted = reads_prompt(call, row);
	float *prompt_means = (float *)call->out[1]->data + first_query * width, *prompt_log_sums = (float *)call->out[2]->data + first_query;
	float *means = take(&scratch, 4 * ROW_QUERIES * width), log_sums[ROW_QUERIES];
	for (int64_t g = 0; g < group; g++) {
		const int64_t own = g % ROW_QUERIES, queries = least(ROW_QUERIES, group - g);
		const element *query = (const element *)call->in[0]->data + (first_query + g) * width;
		if (own == 0 && prompted && !shares_prompts(call)) attend_row(query, queries, width, &now.prompt, &ahead, prompt_means + g * width, prompt_log_sums + g, (floats *)scratch);
		if (own == 0) attend_row(query, queries, width, &now.own, &ahead, means, log_sums, (floats *)scratch);
		float share = prompted ? 1 / (1 + expf(log_sums[own] - prompt_log_sums[g])) : 0; // the prompt's
		for (int64_t d = 0; d < width; d += LANES) {
			floats mean = load_floats(means + own * width + d, width - d);
			if (prompted) mean += share * (load_floats(prompt_means + g * width + d, width - d) - mean);
			store_any(view_of(call->out[0]), (first_query + g) * width + d, mean, width - d);
		}
	}
}

static int by_slot(const void *a, const void *b) { return ((const struct row_reading *)a)->slot - ((const struct row_reading *)b)->slot; }

FUNCTION void decode_attention(struct call *call) {
	const int64_t *size = call->in[0]->size, rows = size[0], group = size[2];
	int32_t by_prompt[rows], seated = 0, panels = 0;
	struct readers readers[rows * pieces(group, PANEL)];
	for (int32_t slot = 0; shares_prompts(call) && slot < call->in[2]->size[0]; slot++) {
		int32_t start = seated;
		for (int32_t row = 0; row < rows; row++)
			if (((const int32_t *)call->in[1]->data)[row] / (int32_t)call->settings[1] == slot && reads_prompt(call, row)) by_prompt[seated++] = row;
		for (int32_t first = 0, queries = (seated - start) * group; first < queries; first += PANEL)
			readers[panels++] = (struct readers){by_prompt + start, slot, first, least(PANEL, queries - first)};
	}
	if (panels) run_tasks(call, prompt_task, readers, panels * size[1], softmax_bytes(size[3]) + 2 * size[3] * PANEL_BYTES + KEYS * size[3] * sizeof(element));

	struct row_reading readings[rows];
	for (int64_t row = 0; row < rows; row++) {
		readings[row] = (struct row_reading){row, ((const int32_t *)call->in[1]->data)[row] / (int32_t)call->settings[1], .own = stretch_of(call, call->in[7], row)};
		if (!shares_prompts(call)) readings[row].prompt = stretch_of(call, call->in[4], row);
	}
	qsort(readings, rows, sizeof *readings, by_slot); // so that a prompt's next reader finds it in the processor's cache
	run_tasks(call, own_task, readings, rows * size[1], size[3] * PANEL_BYTES + row_bytes(call->in[2]->size[2] + call->in[5]->size[2]));
}
