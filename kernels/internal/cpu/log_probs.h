// Log-probabilities, with logits for no more than KEYS ids at a time. The output head is attention whose keys and values are both
// the embedding. The gradient with respect to a hidden state is the target's embedding minus the mean embedding under the softmax.
//
//   in:  hidden [t, w], embedding [v, w], targets [t]
//   out: log-probabilities [t], logs of the denominators [t], and room for those of the vocabulary's parts [parts, t];
//        optionally the gradients [t, w], and room for the parts' mean embeddings [parts, t, w]

// A task takes this many tokens however narrow a panel is, because it reads and packs its whole part of the embedding.
#define VOCABULARY_TOKENS 128

INLINE int has_gradients(const struct call *call) { return call->outputs > 3; }

// A target's logit comes from the same matmul as the others, so that rounding cannot make a probability exceed 1.
INLINE void keep_target_logits(const struct call *call, const struct softmax *s, int64_t token, int64_t id, int64_t count) {
	for (int64_t q = 0; q < s->lanes; q++) {
		const int64_t key = ((const int32_t *)call->in[2]->data)[token + q] - id;
		if (key >= 0 && key < count) ((float *)call->out[0]->data)[token + q] = ((const float *)s->scores)[key * PANEL + q];
	}
}

// Like mix_in, in int16. All the softmaxes' arrays lie a slot apart.
INLINE void mix_in_rounded(struct softmax *s, int64_t lanes, int64_t slot, struct view values, int64_t count) {
	for (int64_t p = 0; p * PANEL < lanes; p++) round_along(s[p].weights, wide_view((float *)s[p].weights), PANEL, s[p].lanes, count);
	for (int64_t d = 0; d < s->width; d += PANEL) {
		const struct rows transposed = packed_rows(s->spare, least(PANEL, s->width - d));
		round_along(s->spare, from_index(values, d), s->width, transposed.count, count);
		multiply_rounded((struct panels){s->weights, s->mix + d * VECTORS, lanes, slot}, transposed, count, s->started);
	}
	for (int64_t p = 0; p * PANEL < lanes; p++) s[p].started = 1;
}

// A sparse mix is not exact, so it is only for bf16 and int16, whose own rounding hides its error.
INLINE int mixes_sparsely(const struct call *call) { return has_gradients(call) && (BF16 || call->int16); }

// The target's logit, ahead of the matmul: the target may come late, or be in another task's part of the vocabulary.
INLINE float target_logit(const struct call *call, int64_t token) {
	const int64_t width = call->in[0]->size[1], target = ((const int32_t *)call->in[2]->data)[token];
	floats sum = splat(0);
	EACH_VECTOR sum += load_any(view_of(call->in[0]), token * width + i, left) * load_any(view_of(call->in[1]), target * width + i, left);
	return lane_sum(sum);
}

// Mixes in count embeddings sparsely, unless so many are likely that a matmul is faster. It returns whether it did.
INLINE int mix_in_if_sparse(struct sparse_mix *sparse, struct softmax *s, int64_t lanes, struct view embeddings, int64_t count) {
	int64_t selected = 0;
	for (int64_t p = 0; p * PANEL < lanes; p++) selected += select_ids(&sparse[p], &s[p], count);
	if (selected * SPARSE_COST > lanes * count) return 0;
	for (int64_t p = 0; p * PANEL < lanes; p++) mix_in_selected(&sparse[p], &s[p], embeddings, count);
	return 1;
}

FUNCTION void vocabulary_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t tokens = call->in[0]->size[0], width = call->in[0]->size[1], vocabulary = call->in[1]->size[0], parts = call->out[2]->size[0];
	const int64_t groups = pieces(tokens, VOCABULARY_TOKENS), part = task / groups, first = task % groups * VOCABULARY_TOKENS;
	const int64_t lanes = least(VOCABULARY_TOKENS, tokens - first), panels = pieces(lanes, PANEL), slot = softmax_bytes(width) / sizeof(words);
	const int64_t end = (part + 1) * vocabulary / parts;
	const int rounded = uses_int16(call, width);
	const struct view embedding = view_of(call->in[1]);

	words *strassen_scratch = take(&scratch, strassen_bytes(call, lanes, width));
	struct softmax s[VOCABULARY_TOKENS / PANEL];
	for (int64_t p = 0; p < panels; p++) {
		int64_t token = first + p * PANEL;
		const element *hidden = (const element *)call->in[0]->data + token * width;
		start_softmax(&s[p], &scratch, hidden, least(PANEL, tokens - token), width, 1);
		if (rounded) round_across(s[p].queries, hidden, width, s[p].lanes, width);
	}
	struct sparse_mix sparse[VOCABULARY_TOKENS / PANEL];
	for (int64_t p = 0; p < panels && mixes_sparsely(call); p++) {
		start_sparse_mix(&sparse[p], &scratch, &s[p]);
		for (int64_t q = 0; q < s[p].lanes; q++) sparse[p].target_logit[q / LANES][q % LANES] = target_logit(call, first + p * PANEL + q);
	}

	for (int64_t id = part * vocabulary / parts; id < end; id += KEYS) {
		const struct view rows = from_index(embedding, id * width);
		int64_t count = least(KEYS, end - id);
		multiply_runs((struct panels){s->queries, s->scores, lanes, slot, strassen_scratch}, rounded, call->in[1], (struct part){first, lanes, id, count}, width, NULL, NULL);
		for (int64_t p = 0; p < panels; p++) {
			keep_target_logits(call, &s[p], first + p * PANEL, id, count);
			absorb(&s[p], count);
		}
		if (!has_gradients(call)) continue;
		if (mixes_sparsely(call) && mix_in_if_sparse(sparse, s, lanes, rows, count)) continue;
		if (rounded) mix_in_rounded(s, lanes, slot, rows, count);
		else mix_in(s, panels, rows, count);
	}

	for (int64_t p = 0; p < panels; p++) {
		const int64_t at = part * tokens + first + p * PANEL;
		float *means = has_gradients(call) ? (float *)call->out[4]->data + at * width : NULL;
		if (means && !s[p].started) memset(s[p].mix, 0, width * PANEL_BYTES); // all its ids were mixed in sparsely
		finish_softmax(&s[p], (float *)call->out[2]->data + at, wide_view(means));
		if (mixes_sparsely(call)) finish_sparse_mix(&sparse[p], &s[p], from_index(embedding, (end - 1) * width), means);
	}
}

// Joins the parts for one token.
ROW_KERNEL(log_probs) {
	const int64_t parts = call->out[2]->size[0], tokens = call->out[2]->size[1];
	const float *log_sums = (const float *)call->out[2]->data + row;
	float peak = MASKED, sum = 0, shares[parts];
	for (int64_t part = 0; part < parts; part++) peak = fmaxf(peak, log_sums[part * tokens]);
	for (int64_t part = 0; part < parts; part++) {
		shares[part] = expf(log_sums[part * tokens] - peak);
		sum += shares[part];
	}
	const float log_sum = peak + logf(sum);

	((float *)call->out[0]->data)[row] -= log_sum;
	((float *)call->out[1]->data)[row] = log_sum;
	if (!has_gradients(call)) return;

	const struct view target = from_index(view_of(call->in[1]), ((const int32_t *)call->in[2]->data)[row] * width);
	EACH_VECTOR {
		floats mean = splat(0);
		for (int64_t part = 0; part < parts; part++) mean += shares[part] * load_floats((const float *)call->out[4]->data + part * tokens * width + at + i, left);
		store_any(view_of(call->out[3]), at + i, load_any(target, i, left) - mean / sum, left);
	}
}

FUNCTION void log_probs(struct call *call) {
	int64_t tasks = call->out[2]->size[0] * pieces(call->in[0]->size[0], VOCABULARY_TOKENS);
	const int64_t width = call->in[0]->size[1];
	const size_t panels_bytes = VOCABULARY_TOKENS / PANEL * (softmax_bytes(width) + sparse_mix_bytes(width));
	run_tasks(call, vocabulary_task, NULL, tasks, panels_bytes + strassen_bytes(call, VOCABULARY_TOKENS, width));
	rowwise(call, log_probs_row, call->in[0]);
}
