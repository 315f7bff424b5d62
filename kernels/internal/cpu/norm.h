// RMSNorm, a row at a time, as kernels.Norm defines it.

#define SUMS 4 // that a norm keeps side by side
INLINE float total(const floats sums[SUMS]) { return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3])); }

INLINE void add_squares(floats *sums, struct view x, int64_t at, int64_t left, const int count) {
	EACH_CHAIN sums[c] += CHAIN(x) * CHAIN(x);
}

INLINE float inverse_rms(struct view x, int64_t width, float epsilon) {
	floats squares[SUMS] = {0};
	IN_CHAINS(SUMS, add_squares, squares, x);
	return 1 / sqrtf(total(squares) / width + epsilon);
}

// One row of a norm's arrays. A base without data is not added.
struct norm_row {
	struct view x, gain, base;
	float offset, inverse;
};

INLINE struct norm_row norm_row_of(struct view x, struct view gain, struct view base, int64_t width, const double *settings) {
	return (struct norm_row){x, gain, base, settings[1], inverse_rms(x, width, settings[0])};
}

INLINE void store_normed(struct view to, struct norm_row n, int64_t at, int64_t left, const int count) {
	floats normed[SUMS];
	EACH_CHAIN normed[c] = CHAIN(n.x) * n.inverse * (CHAIN(n.gain) + n.offset);
	if (n.base.data) EACH_CHAIN normed[c] += CHAIN(n.base);
	EACH_CHAIN store_any(to, at + c * LANES, normed[c], left);
}

// One row of rms_norm.
FUNCTION void normalize(struct view to, struct view x, struct view gain, struct view base, int64_t width, const double *settings) {
	const struct norm_row n = norm_row_of(x, gain, base, width, settings);
	IN_CHAINS(SUMS, store_normed, to, n);
}

// in: x, gain, and optionally a base to add. out: the normed x. settings: epsilon, and the gain's offset
ROW_KERNEL(rms_norm) {
	struct view base = call->inputs > 2 ? from_index(view_of(call->in[2]), at) : (struct view){0};
	normalize(from_index(view_of(call->out[0]), at), from_index(view_of(call->in[0]), at), view_of(call->in[1]), base, width, call->settings);
}

INLINE void add_projections(floats *sums, struct norm_row n, struct view dy, int64_t at, int64_t left, const int count) {
	EACH_CHAIN sums[c] += CHAIN(dy) * (CHAIN(n.gain) + n.offset) * CHAIN(n.x);
}

INLINE void store_norm_gradient(struct view to, struct norm_row n, struct view dy, float along, int64_t at, int64_t left, const int count) {
	floats dx[SUMS];
	EACH_CHAIN dx[c] = (CHAIN(dy) * (CHAIN(n.gain) + n.offset) - CHAIN(n.x) * along) * n.inverse;
	if (n.base.data) EACH_CHAIN dx[c] += CHAIN(n.base);
	EACH_CHAIN store_any(to, at + c * LANES, dx[c], left);
}

// in: x, gain, dy, and optionally a base to add. out: dx. settings: as for rms_norm
ROW_KERNEL(rms_norm_backward) {
	const struct view base = call->inputs > 3 ? from_index(view_of(call->in[3]), at) : (struct view){0};
	const struct view dy = from_index(view_of(call->in[2]), at), to = from_index(view_of(call->out[0]), at);
	const struct norm_row n = norm_row_of(from_index(view_of(call->in[0]), at), view_of(call->in[1]), base, width, call->settings);
	floats sums[SUMS] = {0};
	IN_CHAINS(SUMS, add_projections, sums, n, dy);
	const float along = total(sums) / width * n.inverse * n.inverse;
	IN_CHAINS(SUMS, store_norm_gradient, to, n, dy, along);
}

OVER_ROWS_OF(rms_norm, in[0])
OVER_ROWS_OF(rms_norm_backward, in[0])
