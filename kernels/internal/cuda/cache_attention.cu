// Attention of new tokens over one store of cached keys and values, [slots, h, k, d]. All the
// queries that read a slot are rows of one product, so a prompt is read once for all its samples.
// The grid is (slots, h, tiles of lanes·g).
//
// Query is [r, h, g, d], rows [slots, lanes] and ages [r, k]. The results are by seat:
// attended [slots·lanes, h, g, d], and log_sum without the last axis.
#include "tile.cuh"

struct Store { int lanes, group, columns, window; };

KERNEL(THREADS) cache_attention(const Store *shape, const bf16 *query, const int *rows, const bf16 *key, const bf16 *value, const int *ages,
                                float *attended, float *log_sum) {
	__shared__ Tile keys, values;
	const Store store = *shape;
	const long long slot = blockIdx.x, head = blockIdx.y, heads = gridDim.y;
	Rows queries;
	const int *own_ages[2];
	long long at[2];
#pragma unroll
	for (int half = 0; half < 2; half++) {
		int index = blockIdx.z * TILE + row_of(half), member = index % store.group;
		bool exists = index < store.lanes * store.group;
		long long seat = slot * store.lanes + index / store.group, row = exists ? rows[seat] : 0;
		load_row(queries, half, exists ? query + ((row * heads + head) * store.group + member) * WIDTH : nullptr);
		own_ages[half] = exists ? ages + row * store.columns : nullptr;
		at[half] = exists ? (seat * heads + head) * store.group + member : -1;
	}
	const bool warp_has_queries = (int)(blockIdx.z * TILE + threadIdx.x / 32 * 16) < store.lanes * store.group;

	Softmax softmax;
	for (int first = 0; first < store.columns; first += TILE) {
		// A thread's 32 scores have a bit each: 16 for a half, two for every eight columns.
		auto bit = [](int half, int k) { return 1u << (16 * half + k / 8 * 2 + k % 2); };
		unsigned visible = 0;
#pragma unroll
		for (int k = 0; k < TILE; k += 16) {
			each_score([&](int half, int column, int, int) {
				int age = own_ages[half] && first + k + column < store.columns ? own_ages[half][first + k + column] : -1;
				if (age >= 0 && (store.window == 0 || age < store.window)) visible |= bit(half, k + column);
			});
		}
		if (!__syncthreads_or(visible != 0)) continue; // the barrier also ends the use of the last tile
		long long start = ((slot * heads + head) * store.columns + first) * WIDTH;
		load_tile(keys, key + start, WIDTH, store.columns - first);
		load_tile(values, value + start, WIDTH, store.columns - first);
		__syncthreads();
		if (warp_has_queries) softmax.absorb(queries, keys, values, [&](int half, int k) { return (visible & bit(half, k)) != 0; });
	}
#pragma unroll
	for (int half = 0; half < 2; half++) softmax.finish(half, at[half], attended, log_sum);
}
