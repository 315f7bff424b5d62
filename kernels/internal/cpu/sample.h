// Sampling tokens, as kernels.SampleWithEntropy defines it, with the row in the cache throughout.
//
//   in:       logits [r, v], uniform [r] or [r, n]
//   out:      an id for each uniform number, and each row's entropy [r]
//   settings: temperature, top k, top p

// Zeroes the weights below the highest threshold at which the rest still measure enough: by their
// count, or by their weight.
FUNCTION void keep_top(const floats *log_weights, floats *weights, int64_t vectors, int by_count, float enough) {
	float threshold = -64;
	for (float step = 32; step >= 0x1p-18f; step /= 2) {
		floats kept = splat(0);
		for (int64_t i = 0; i < vectors; i++) kept += choose(log_weights[i] >= threshold + step, by_count ? splat(1) : weights[i], splat(0));
		if (lane_sum(kept) >= enough) threshold += step;
	}
	for (int64_t i = 0; i < vectors; i++) weights[i] = choose(log_weights[i] >= threshold, weights[i], splat(0));
}

INLINE float total_of(const floats *weights, int64_t vectors) {
	floats sum = splat(0);
	for (int64_t i = 0; i < vectors; i++) sum += weights[i];
	return lane_sum(sum);
}

// Sets weights to the unnormalised softmax and overwrites logits with their logarithms. Returns the softmax's entropy.
INLINE float softmax_weights(floats *logits, floats *weights, int64_t vectors, float peak, float temperature) {
	floats sums = splat(0), weighted_logs = splat(0);
	for (int64_t i = 0; i < vectors; i++) {
		logits[i] = larger(splat(-1000), (logits[i] - peak) / temperature); // since 0·−∞ is NaN
		weights[i] = exponential(logits[i]);
		sums += weights[i];
		weighted_logs += weights[i] * logits[i];
	}
	const float total = lane_sum(sums);
	return logf(total) - lane_sum(weighted_logs) / total;
}

// Finds the entry whose stretch of the running sum holds point, and leaves in point how far into
// it that lies. However sums round, it never picks a weight of zero.
INLINE int64_t locate(const float *weights, int64_t count, double *point) {
	int64_t found = 0;
	double before = 0, start = 0;
	for (int64_t i = 0; i < count && before <= *point; before += weights[i++])
		if (weights[i] > 0) found = i, start = before;
	*point -= start;
	return found;
}

#define SAMPLE_BLOCK (256 / LANES) // vectors

FUNCTION void sample_task(const struct call *call, const void *plan, int64_t row, char *scratch) {
	int64_t size = call->in[0]->size[1], blocks = pieces(size, 256), vectors = blocks * SAMPLE_BLOCK;
	floats *log_weights = take(&scratch, 1024 * blocks), *weights = take(&scratch, 1024 * blocks);
	float *block_weights = take(&scratch, 4 * blocks), temperature = call->settings[0], top_k = call->settings[1], top_p = call->settings[2];
	const float *logits = (const float *)call->in[0]->data + row * size;
	const int64_t draws = call->in[1]->rank > 1 ? call->in[1]->size[1] : 1;
	const float *uniform = (const float *)call->in[1]->data + row * draws;
	int32_t *ids = (int32_t *)call->out[0]->data + row * draws;
	float *entropy = (float *)call->out[1]->data + row;

	floats peaks = splat(-INFINITY);
	for (int64_t i = 0; i < vectors; i++) {
		int32_t left = size - i * LANES;
		log_weights[i] = choose(LANE_INDEXES < left, load_floats(logits + i * LANES, left), splat(-INFINITY));
		peaks = larger(log_weights[i], peaks);
	}
	float peak = lane_max(peaks);
	if (temperature == 0) {
		int64_t lane = 0, first = size - 1;
		for (; lane < LANES; lane++)
			for (int64_t i = lane; peaks[lane] == peak && i < first; i += LANES)
				if (logits[i] == peak) first = i;
		for (int64_t draw = 0; draw < draws; draw++) ids[draw] = first;
		*entropy = 0;
		return;
	}
	*entropy = softmax_weights(log_weights, weights, vectors, peak, temperature);
	if (top_k > 0) keep_top(log_weights, weights, vectors, 1, top_k);
	if (top_p > 0 && top_p < 1) keep_top(log_weights, weights, vectors, 0, top_p * total_of(weights, vectors));

	double total = 0;
	for (int64_t b = 0; b < blocks; b++) total += block_weights[b] = total_of(weights + b * SAMPLE_BLOCK, SAMPLE_BLOCK);
	for (int64_t draw = 0; draw < draws; draw++) {
		double point = total * uniform[draw];
		int64_t block = locate(block_weights, blocks, &point);
		ids[draw] = 256 * block + locate((const float *)(weights + block * SAMPLE_BLOCK), 256, &point);
	}
}

FUNCTION void sample(struct call *call) {
	run_tasks(call, sample_task, NULL, call->in[0]->size[0], (2048 + 64) * pieces(call->in[0]->size[1], 256));
}
