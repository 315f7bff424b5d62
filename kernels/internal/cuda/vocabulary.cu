// Kernels over logits [rows, v]. A block has one row.

constexpr int THREADS = 512, WARPS = THREADS / 32;

struct Add { DEVICE float operator()(float a, float b) const { return a + b; } };
struct Larger { DEVICE float operator()(float a, float b) const { return fmaxf(a, b); } };

// Combines x over each warp, and shows every thread all the warps' results until its next call.
template <class Combine> DEVICE const float *by_warp(float x, Combine combine) {
	__shared__ float results[WARPS];
	for (int other = 16; other > 0; other /= 2) x = combine(x, __shfl_xor_sync(~0u, x, other));
	__syncthreads();
	if (threadIdx.x % 32 == 0) results[threadIdx.x / 32] = x;
	__syncthreads();
	return results;
}

template <class Combine> DEVICE float over_block(float x, Combine combine) {
	const float *results = by_warp(x, combine);
	x = results[0];
	for (int warp = 1; warp < WARPS; warp++) x = combine(x, results[warp]);
	return x;
}

// Reads the logits once: each thread keeps a running peak, and a sum relative to it.
KERNEL(THREADS) log_probs(const int *vocabulary, const float *logits, const int *targets, float *log_probs, float *log_sums) {
	const int size = *vocabulary;
	const float *row = logits + (long long)blockIdx.x * size;
	float peak = -1e30f, sum = 0;
	for (int first = threadIdx.x; first < size; first += 4 * THREADS) {
		float x[4], highest = peak;
#pragma unroll
		for (int i = 0; i < 4; i++) x[i] = first + i * THREADS < size ? row[first + i * THREADS] : -2e30f, highest = fmaxf(highest, x[i]);
		sum *= __expf(peak - highest), peak = highest;
#pragma unroll
		for (int i = 0; i < 4; i++) sum += __expf(x[i] - peak);
	}
	float row_peak = over_block(peak, Larger());
	float log_sum = row_peak + logf(over_block(sum * __expf(peak - row_peak), Add()));
	if (threadIdx.x == 0) log_sums[blockIdx.x] = log_sum, log_probs[blockIdx.x] = row[targets[blockIdx.x]] - log_sum;
}

// d_log_probs·(onehot(target) − softmax(logits)), as bf16 for the product that follows.
KERNEL(THREADS) logit_gradients(const int *vocabulary, const float *logits, const int *targets, const float *log_sums, const float *d_log_probs,
                                unsigned short *gradients) {
	const int size = *vocabulary, target = targets[blockIdx.x];
	const long long start = (long long)blockIdx.x * size;
	const float log_sum = log_sums[blockIdx.x], scale = d_log_probs[blockIdx.x];
#pragma unroll 4
	for (int id = threadIdx.x; id < size; id += THREADS)
		gradients[start + id] = (unsigned short)narrow_pair(scale * ((id == target) - __expf(logits[start + id] - log_sum)), 0);
}

struct Sampling {
	int vocabulary, top_k;
	float temperature, top_p;
};

// Σw and Σw·log w over some logits, with the weights relative to the highest logit so far.
struct EntropySums {
	float inverse_temperature, peak = -1e30f, sum = 0, weighted_logs = 0;

	DEVICE float log_weight(float logit, float highest) const { return fmaxf((logit - highest) * inverse_temperature, -1000); } // since 0·−∞ is NaN

	DEVICE void raise_peak(float higher) {
		const float shift = log_weight(peak, higher), factor = __expf(shift);
		weighted_logs = factor * (weighted_logs + shift * sum);
		sum *= factor;
		peak = higher;
	}

	DEVICE void add(float logit) {
		if (logit > peak) raise_peak(logit);
		const float x = log_weight(logit, peak), weight = __expf(x);
		sum += weight;
		weighted_logs += weight * x;
	}

	// Joins all the threads' sums, which leaves the row's peak in each.
	DEVICE float entropy_over_block() {
		raise_peak(over_block(peak, Larger()));
		const float total = over_block(sum, Add());
		return logf(total) - over_block(weighted_logs, Add()) / total;
	}
};

// A row's weights, of which those under a threshold are dropped.
struct Weights {
	const float *logits;
	int size;
	float peak, inverse_temperature, threshold;

	DEVICE float log_weight(float logit) const { return (logit - peak) * inverse_temperature; }
	DEVICE float weight(float log_weight) const { return log_weight >= threshold ? __expf(log_weight) : 0; }

	// Visits the logits from first to end, stride apart, with eight loads in flight. Past the end they weigh nothing.
	template <class Visit> DEVICE void each_logit(int first, int end, int stride, Visit visit) const {
		for (; first < end; first += 8 * stride) {
			float loaded[8];
#pragma unroll
			for (int i = 0; i < 8; i++) loaded[i] = first + i * stride < end ? logits[first + i * stride] : -2e30f;
#pragma unroll
			for (int i = 0; i < 8; i++) visit(loaded[i]);
		}
	}

	// Raises the threshold as far as leaves enough, by count or by weight. There is no sort: a pass
	// tries 16 thresholds at once, and six passes fix 24 bits.
	DEVICE void keep_top(bool by_count, float enough) {
		float found = -64;
#pragma unroll 1
		for (float step = 4; step > 1e-6f; step /= 16) {
			float kept[16] = {};
			each_logit(threadIdx.x, size, THREADS, [&](float logit) {
				float x = log_weight(logit), measure = by_count ? 1 : weight(x);
				if (x < found + step) return;
#pragma unroll
				for (int i = 1; i < 16; i++) kept[i] += x >= found + i * step ? measure : 0;
			});
			int reached = 0;
#pragma unroll
			for (int i = 1; i < 16; i++) reached = over_block(kept[i], Add()) >= enough ? i : reached;
			found += reached * step;
		}
		threshold = fmaxf(threshold, found);
	}

	// Gives each warp a stretch of the ids [first, end), and sums the weights in each.
	DEVICE const float *sum_stretches(int first, int end, int stretch) const {
		first += threadIdx.x / 32 * stretch;
		float sum = 0;
		each_logit(first + threadIdx.x % 32, first + stretch < end ? first + stretch : end, 32, [&](float logit) { sum += weight(log_weight(logit)); });
		return by_warp(sum, Add());
	}

	DEVICE float total() const {
		float sum = 0;
		each_logit(threadIdx.x, size, THREADS, [&](float logit) { sum += weight(log_weight(logit)); });
		return over_block(sum, Add());
	}
};

// Inverts the cumulative distribution, narrowing the ids to one warp's stretch at a time.
// However sums round, it never picks a weight of zero. The temperature is positive.
KERNEL(THREADS, 2) sample(const Sampling *settings, const float *logits, const float *uniform, int *ids, float *entropies) {
	const Sampling s = *settings;
	Weights weights = {logits + (long long)blockIdx.x * s.vocabulary, s.vocabulary, -1e30f, 1 / s.temperature, -1e30f};
	EntropySums entropy_sums = {weights.inverse_temperature}; // in the pass that finds the peak, so the logits are read no more often
	weights.each_logit(threadIdx.x, s.vocabulary, THREADS, [&](float logit) { entropy_sums.add(logit); });
	const float entropy = entropy_sums.entropy_over_block();
	if (threadIdx.x == 0) entropies[blockIdx.x] = entropy;
	weights.peak = entropy_sums.peak;
	if (s.top_k > 0) weights.keep_top(true, s.top_k);
	if (s.top_p > 0 && s.top_p < 1) weights.keep_top(false, s.top_p * weights.total());

	float point = 0;
	int first = 0;
	for (int end = s.vocabulary; end - first > 1;) {
		int stretch = (end - first + WARPS - 1) / WARPS, found = 0;
		const float *sums = weights.sum_stretches(first, end, stretch);
		if (end - first == s.vocabulary) {
			for (int warp = 0; warp < WARPS; warp++) point += sums[warp];
			point *= uniform[blockIdx.x];
		}
		float before = 0, start = 0;
		for (int warp = 0; warp < WARPS && before <= point; before += sums[warp++])
			if (sums[warp] > 0) found = warp, start = before;
		point -= start, first += found * stretch;
		end = first + stretch < end ? first + stretch : end;
	}
	if (threadIdx.x == 0) ids[blockIdx.x] = first;
}
