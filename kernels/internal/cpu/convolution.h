// A short causal convolution along a tree's paths, and then SiLU.
//
//   in: x [t, c], weight [w, c] with the newest token's tap last, parents [t]

INLINE floats weigh_taps(const struct call *call, int64_t node, int64_t channel, int64_t left) {
	const int64_t width = call->in[0]->size[1];
	const int32_t *parents = call->in[2]->data;
	floats sum = splat(0);
	for (int64_t tap = call->in[1]->size[0] - 1; tap >= 0 && node >= 0; tap--, node = parents[node])
		sum += load_any(view_of(call->in[0]), node * width + channel, left) * load_floats((const float *)call->in[1]->data + tap * width + channel, left);
	return sum;
}

//   out: [t, c]
ROW_KERNEL(convolution) {
	struct view out0 = view_of(call->out[0]);
	EACH_VECTOR {
		floats sum = weigh_taps(call, row, i, left);
		OUT(0, at + i, sum * sigmoid(sum));
	}
}
OVER_ROWS_OF(convolution, in[0])

#define CONVOLUTION_CHANNELS 512

//   in, also: dy [t, c]
//   out:      dx [t, c] and dWeight [w, c], in floats
//
// A task has some channels of every token, since siblings add to the same ancestors.
FUNCTION void convolution_backward_task(const struct call *call, const void *plan, int64_t task, char *scratch) {
	const int64_t tokens = call->in[0]->size[0], channels = call->in[0]->size[1], taps = call->in[1]->size[0];
	const int64_t first = task * CONVOLUTION_CHANNELS, width = least(CONVOLUTION_CHANNELS, channels - first);
	const int32_t *parents = call->in[2]->data;
	struct view in0 = view_of(call->in[0]), in1 = view_of(call->in[1]), in3 = view_of(call->in[3]);
	struct view out0 = view_of(call->out[0]), out1 = view_of(call->out[1]);
	for (int64_t tap = 0; tap < taps; tap++) EACH_VECTOR OUT(1, tap * channels + first + i, splat(0));
	for (int64_t token = 0; token < tokens; token++) {
		EACH_VECTOR {
			floats sum = weigh_taps(call, token, first + i, left), open = sigmoid(sum);
			floats d_sum = IN(3, token * channels + first + i) * open * (1 + sum * (1 - open));
			OUT(0, token * channels + first + i, splat(0));
			for (int64_t tap = taps - 1, node = token; tap >= 0 && node >= 0; tap--, node = parents[node]) {
				int64_t of_node = node * channels + first + i, of_tap = tap * channels + first + i;
				OUT(0, of_node, load_any(out0, of_node, left) + d_sum * IN(1, of_tap));
				OUT(1, of_tap, load_any(out1, of_tap, left) + d_sum * IN(0, of_node));
			}
		}
	}
}

FUNCTION void convolution_backward(struct call *call) {
	run_tasks(call, convolution_backward_task, NULL, pieces(call->in[0]->size[1], CONVOLUTION_CHANNELS), 0);
}
