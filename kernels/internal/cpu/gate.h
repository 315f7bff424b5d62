// Gated units, a row at a time, as kernels.Gate defines them.

INLINE void sigmoids(floats *x, const int count) {
	STEP(count, x, -larger(splat(-87), x[c]))
	exponentials(x, count);
	STEP(count, x, 1 / (1 + x[c]))
}

INLINE floats sigmoid(floats x) {
	sigmoids(&x, 1);
	return x;
}

struct gate_function {
	float linear, cubic;
	int bare;
};

INLINE void apply_gate_at(struct view to, struct view gates, struct view up, struct gate_function f, int64_t at, int64_t left, const int count) {
	floats gate[CHAINS], open[CHAINS];
	STEP(count, gate, CHAIN(gates))
	STEP(count, open, gate[c] * (f.linear + f.cubic * gate[c] * gate[c]))
	sigmoids(open, count);
	STEP(count, open, (f.bare ? splat(1) : CHAIN(gates)) * open[c] * CHAIN(up))
	EACH_CHAIN store_any(to, at + c * LANES, open[c], left);
}

// One row of gated.
FUNCTION void apply_gate(struct view to, struct view gates, struct view up, int64_t width, const double *settings) {
	const struct gate_function f = {settings[0], settings[1], settings[2]};
	IN_CHAINS(CHAINS, apply_gate_at, to, gates, up, f);
}

// in: gate, up. out: gate·σ(a·gate + b·gate³)·up. settings: a, b, and whether the first factor is left out
ROW_KERNEL(gated) {
	apply_gate(from_index(view_of(call->out[0]), at), from_index(view_of(call->in[0]), at), from_index(view_of(call->in[1]), at), width, call->settings);
}

INLINE void gate_backward_at(const struct view in[3], const struct view out[3], struct gate_function f, int64_t at, int64_t left, const int count) {
	floats open[CHAINS];
	STEP(count, open, CHAIN(in[0]))
	STEP(count, open, open[c] * (f.linear + f.cubic * open[c] * open[c]))
	sigmoids(open, count);
	EACH_CHAIN {
		floats gate = CHAIN(in[0]), up = CHAIN(in[1]), dy = CHAIN(in[2]), factor = f.bare ? splat(1) : gate;
		floats slope = factor * (f.linear + 3 * f.cubic * gate * gate);
		store_any(out[0], at + c * LANES, dy * up * open[c] * ((float)!f.bare + slope * (1 - open[c])), left);
		store_any(out[1], at + c * LANES, dy * factor * open[c], left);
		store_any(out[2], at + c * LANES, factor * open[c] * up, left);
	}
}

// in: gate, up, dy. out: dGate, dUp, and the forward pass's own result
ROW_KERNEL(gated_backward) {
	const struct gate_function f = {call->settings[0], call->settings[1], call->settings[2]};
	struct view in[3], out[3];
	UNROLL for (int i = 0; i < 3; i++) {
		in[i] = from_index(view_of(call->in[i]), at);
		out[i] = from_index(view_of(call->out[i]), at);
	}
	IN_CHAINS(CHAINS, gate_backward_at, in, out, f);
}

OVER_ROWS_OF(gated, in[0])
OVER_ROWS_OF(gated_backward, in[0])
