// The mean embedding under the head's softmax, without a matmul. Nearly all ids have a negligible probability, so each passes its
// weight on to the next, until the sum reaches LEAST_PROBABILITY. Only the id at which it does is added to the mix.
// This is error diffusion: no weight is lost, and the likely ids keep theirs.

#define LEAST_PROBABILITY 0x1p-15f

// Adding an embedding by itself takes about this many times as long as adding it within a matmul.
// On a Zen 3 it is 6, and processors with faster matmuls need a higher figure.
#define SPARSE_COST 8

// The sparse part of a softmax's mix, which is the sum of embeddings times their unnormalised probabilities.
struct sparse_mix {
	floats peak[VECTORS]; // the softmax's, when the weights here were last scaled
	floats target_logit[VECTORS];
	floats carried[VECTORS];      // the weight that no id has taken yet
	floats next_carried[VECTORS]; // what that will be, if the selected ids are added
	float *rows;                  // [lanes][width]
};

INLINE size_t sparse_mix_bytes(int64_t width) { return width * PANEL_BYTES; }

INLINE void start_sparse_mix(struct sparse_mix *mix, char **scratch, const struct softmax *s) {
	*mix = (struct sparse_mix){.rows = take(scratch, sparse_mix_bytes(s->width))};
	memset(mix->rows, 0, sparse_mix_bytes(s->width));
	for (int v = 0; v < VECTORS; v++) mix->peak[v] = s->peak[v];
}

INLINE void add_scaled_row_of(float *to, struct view from, float scale, int64_t width) {
	const int64_t whole = width - width % LANES;
	for (int64_t i = 0; i < whole; i += LANES) *(floats *)(to + i) += scale * load_any(from, i, LANES);
	if (whole == width) return;
	const floats rest = load_floats(to + whole, width - whole) + scale * load_any(from, whole, width - whole);
	store_any(wide_view(to), whole, rest, width - whole);
}

FUNCTION void add_scaled_row(float *to, struct view from, float scale, int64_t width) {
	if (from.narrow) add_scaled_row_of(to, (struct view){from.data, 1}, scale, width);
	else add_scaled_row_of(to, wide_view(from.data), scale, width);
}

// As absorb does for the dense part, this scales down the weights so far when the peak has risen.
INLINE void follow_peak(struct sparse_mix *mix, const struct softmax *s, int v) {
	const floats shrink = exponential(mix->peak[v] - s->peak[v]);
	for (int lane = 0; lane < LANES; lane++) {
		if (mix->peak[v][lane] == s->peak[v][lane]) continue;
		float *row = mix->rows + (v * LANES + lane) * s->width;
		for (int64_t i = 0; i < s->width; i += LANES) store_any(wide_view(row), i, shrink[lane] * load_floats(row + i, s->width - i), s->width - i);
	}
	mix->carried[v] *= shrink;
	mix->peak[v] = s->peak[v];
}

// The weight of key k, as absorb left it.
INLINE floats weight_of(const struct softmax *s, int64_t k, int v) {
	const words packed = s->weights[k / PER_WORD * VECTORS + v];
	return BF16 ? widen_half(packed, k % 2) : (floats)packed;
}

// Overwrites the scores of count ids with the weights that they would take, and returns how many of those are not zero.
FUNCTION int64_t select_ids(struct sparse_mix *mix, struct softmax *s, int64_t count) {
	floats selected = splat(0);
	for (int v = 0; v * LANES < s->lanes; v++) {
		follow_peak(mix, s, v);
		// The softmax's denominator is not known yet, but it is at least the sum so far, and at least the target's weight.
		const floats target_above_peak = -larger(s->peak[v] - mix->target_logit[v], splat(-80)); // at most 80, or its exponential would overflow
		const floats threshold = LEAST_PROBABILITY * larger(s->sum[v], exponential(target_above_peak));
		const ints has_token = v * LANES + LANE_INDEXES < (int32_t)s->lanes;
		floats carried = mix->carried[v];
		for (int64_t k = 0; k < count; k++) {
			carried += weight_of(s, k, v);
			const ints takes = has_token & (carried >= threshold);
			s->scores[k * VECTORS + v] = choose(takes, carried, splat(0));
			selected += choose(takes, splat(1), splat(0));
			carried = choose(takes, splat(0), carried);
		}
		mix->next_carried[v] = carried;
	}
	return lane_sum(selected);
}

// Adds the embeddings [count][width] that select_ids chose.
FUNCTION void mix_in_selected(struct sparse_mix *mix, const struct softmax *s, struct view embeddings, int64_t count) {
	for (int v = 0; v * LANES < s->lanes; v++) {
		for (int64_t k = 0; k < count; k++) {
			const floats weights = s->scores[k * VECTORS + v];
			for (uint32_t lanes = lane_bits(weights != 0); lanes; lanes &= lanes - 1) {
				const int lane = __builtin_ctz(lanes);
				add_scaled_row(mix->rows + (v * LANES + lane) * s->width, from_index(embeddings, k * s->width), weights[lane], s->width);
			}
		}
		mix->carried[v] = mix->next_carried[v];
	}
}

// Adds the mix to means [lanes][width]. The last id takes the weight that is still carried.
INLINE void finish_sparse_mix(struct sparse_mix *mix, const struct softmax *s, struct view last_embedding, float *means) {
	for (int64_t q = 0; q < s->lanes; q++) {
		float *row = mix->rows + q * s->width;
		add_scaled_row(row, last_embedding, mix->carried[q / LANES][q % LANES], s->width);
		add_scaled_row(means + q * s->width, wide_view(row), 1 / s->sum[q / LANES][q % LANES], s->width);
	}
}
