// Attention of one new token a row over its prompt's cache and its own. There are too few queries
// to fill a panel, so here lanes run along a head's width.
//
//   in:       query [r, h, g, d]; each row's seat [r], which is its prompt times lanes and some more;
//             keys and values [slots, h, k, d] and ages [r, k], of the prompts and then of the rows
//   out:      [r, h, g, d]
//   settings: the window or 0, and the lanes

INLINE void mix_values(struct view to, const float *weights, const element *const *values, int64_t count, int64_t d, int64_t left, float scale) {
	floats sums[4] = {0};
	for (int64_t k = 0; k < count; k++)
		UNROLL for (int v = 0; v < 4; v++)
			if (v * LANES < left) sums[v] += weights[k] * load_widened(values[k] + d + v * LANES, left - v * LANES);
	UNROLL for (int v = 0; v < 4; v++) store_any(to, d + v * LANES, sums[v] * scale, left - v * LANES);
}

FUNCTION void decode_task(const struct call *call, const void *most_keys, int64_t task, char *scratch) {
	const int64_t *size = call->in[0]->size, heads = size[1], group = size[2], width = size[3], row = task / heads, window = call->settings[0];
	const int64_t most = *(const int64_t *)most_keys;
	const element **keys = take(&scratch, 8 * most), **values = take(&scratch, 8 * most);
	floats *weights = take(&scratch, 4 * most);

	int64_t count = 0;
	for (int own = 0; own < 2; own++) {
		const struct array *const *cache = call->in + 2 + 3 * own;
		int64_t columns = cache[0]->size[2], slot = own ? row : ((const int32_t *)call->in[1]->data)[row] / (int32_t)call->settings[1];
		const int32_t *ages = (const int32_t *)cache[2]->data + row * columns;
		for (int64_t k = 0, at = (slot * heads + task % heads) * columns * width; k < columns; k++, at += width) {
			if (ages[k] < 0 || (window && ages[k] >= window)) continue;
			keys[count] = (const element *)cache[0]->data + at, values[count] = (const element *)cache[1]->data + at;
			count++;
		}
	}
	for (int64_t k = count; k % LANES; k++) keys[k] = keys[0];

	for (int64_t head = task * group; head < (task + 1) * group; head++) {
		floats peaks = splat(MASKED), sums = splat(0);
		for (int64_t k = 0; k < count; k += LANES) {
			for (int64_t i = k; head == task * group && i < least(k + LANES, count); i++) // for the next turn, and for the mixing
				for (int64_t d = 0; d < width; d += 64 / sizeof(element)) __builtin_prefetch(keys[least(i + LANES, count - 1)] + d), __builtin_prefetch(values[i] + d);
			floats scores = dot_rows((const element *)call->in[0]->data + head * width, keys + k, width, 0) * (1 / sqrtf(width));
			weights[k / LANES] = choose(LANE_INDEXES < (int32_t)(count - k), scores, splat(MASKED));
			peaks = larger(weights[k / LANES], peaks);
		}
		float peak = lane_max(peaks);
		for (int64_t k = 0; k < count; k += LANES) sums += weights[k / LANES] = exponential(weights[k / LANES] - peak);
		struct view to = from_index(view_of(call->out[0]), head * width);
		float scale = count ? 1 / lane_sum(sums) : 0;
		for (int64_t d = 0; d < width; d += 4 * LANES) {
			if (width - d >= 4 * LANES) mix_values(to, (float *)weights, values, count, d, 4 * LANES, scale); // compiled without the checks
			else mix_values(to, (float *)weights, values, count, d, width - d, scale);
		}
	}
}

FUNCTION void decode_attention(struct call *call) {
	int64_t most = pieces(call->in[2]->size[2] + call->in[5]->size[2], 16) * 16;
	run_tasks(call, decode_task, &most, call->in[0]->size[0] * call->in[0]->size[1], 20 * most);
}
