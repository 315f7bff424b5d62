// Attention over a prefix tree. The grid is (tiles of tokens, query heads).
// Arrays by query are [t, h, g, d] or [t, h, g], and by key [t, h, d].
//
// The backward pass is two kernels that each compute the weights again, one owning queries and one
// owning keys. That costs two more products, and needs no atomic additions: results are repeatable.
#include "tile.cuh"

struct Tree {
	int tokens, key_heads, group, window;

	DEVICE long long query_at(int token) const { return (long long)token * key_heads * group + blockIdx.y; }
	DEVICE long long key_at(int token) const { return (long long)token * key_heads + blockIdx.y / group; }
	DEVICE void load_keys(Tile &tile, const bf16 *array, int first) const { load_tile(tile, array + key_at(first) * WIDTH, key_heads * WIDTH, tokens - first); }
	DEVICE void load_queries(Tile &tile, const bf16 *array, int first) const { load_tile(tile, array + query_at(first) * WIDTH, key_heads * group * WIDTH, tokens - first); }
};

// A token's place. One past the last token has no descendants and is no one's descendant.
struct Node { int index, depth, end; };

DEVICE Node node_at(const Tree &tree, const int *depths, const int *ends, int index) {
	return index < tree.tokens ? Node{index, depths[index], ends[index]} : Node{index, 0, 0};
}

DEVICE bool sees(const Tree &tree, Node query, Node key) {
	return key.index <= query.index && query.index < key.end && (tree.window == 0 || query.depth < key.depth + tree.window);
}

// Calls visit with each tile of keys that holds an ancestor of one of the block's queries.
template <class Visit> DEVICE void each_key_tile(const Tree &tree, const bf16 *key, const bf16 *value, const int *depths, const int *ends, Visit visit) {
	__shared__ Tile keys, values;
	__shared__ Node nodes[TILE];
	const int first_query = blockIdx.x * TILE;
	for (int first = 0; first <= first_query; first += TILE) {
		Node node = node_at(tree, depths, ends, first + threadIdx.x % TILE);
		if (!__syncthreads_or(node.end > first_query)) continue; // the barrier also ends the use of the last tile
		tree.load_keys(keys, key, first);
		tree.load_keys(values, value, first);
		if (threadIdx.x < TILE) nodes[threadIdx.x] = node;
		__syncthreads();
		visit(keys, values, nodes);
	}
}

KERNEL(THREADS) tree_attention(const Tree *shape, const bf16 *query, const bf16 *key, const bf16 *value, const int *depths, const int *ends,
                               bf16 *attended, float *log_sum) {
	const Tree tree = *shape;
	Rows queries;
	Node own[2];
#pragma unroll
	for (int half = 0; half < 2; half++) {
		own[half] = node_at(tree, depths, ends, blockIdx.x * TILE + row_of(half));
		load_row(queries, half, own[half].end ? query + tree.query_at(own[half].index) * WIDTH : nullptr);
	}
	Softmax softmax;
	each_key_tile(tree, key, value, depths, ends, [&](const Tile &keys, const Tile &values, const Node *nodes) {
		softmax.absorb(queries, keys, values, [&](int half, int k) { return sees(tree, own[half], nodes[k]); });
	});
#pragma unroll
	for (int half = 0; half < 2; half++) softmax.finish(half, own[half].end ? tree.query_at(own[half].index) : -1, attended, log_sum);
}

// Expected is attended·d_attended, and the scores' gradient is weight·(d_weight − expected).
KERNEL(THREADS) tree_attention_queries(const Tree *shape, const bf16 *query, const bf16 *key, const bf16 *value, const int *depths, const int *ends,
                                       const float *log_sum, const float *expected, const bf16 *d_attended, bf16 *d_query) {
	const Tree tree = *shape;
	Rows queries, d_outputs;
	Node own[2];
	float own_log_sum[2], own_expected[2];
#pragma unroll
	for (int half = 0; half < 2; half++) {
		own[half] = node_at(tree, depths, ends, blockIdx.x * TILE + row_of(half));
		long long at = tree.query_at(own[half].index);
		load_row(queries, half, own[half].end ? query + at * WIDTH : nullptr);
		load_row(d_outputs, half, own[half].end ? d_attended + at * WIDTH : nullptr);
		own_log_sum[half] = own[half].end ? log_sum[at] : 0, own_expected[half] = own[half].end ? expected[at] : 0;
	}
	Sums sums = {};
	each_key_tile(tree, key, value, depths, ends, [&](const Tile &keys, const Tile &values, const Node *nodes) {
#pragma unroll 1
		for (int k = 0; k < TILE; k += 16) {
			Scores scores = score(queries, keys, k), d_weights = score(d_outputs, values, k);
			each_score([&](int half, int column, int p, int i) {
				float weight = sees(tree, own[half], nodes[k + column]) ? __expf(scores.part[p][i] * score_scale() - own_log_sum[half]) : 0;
				scores.part[p][i] = weight * (d_weights.part[p][i] - own_expected[half]) * score_scale();
			});
			mix(sums, scores, keys, k);
		}
	});
#pragma unroll
	for (int half = 0; half < 2; half++)
		if (own[half].end) store_row(d_query + tree.query_at(own[half].index) * WIDTH, sums, half, 1);
}

// Gives each query head's share of the keys' and values' gradients, [t, h, g, d].
KERNEL(THREADS) tree_attention_keys(const Tree *shape, const bf16 *query, const bf16 *key, const bf16 *value, const int *depths, const int *ends,
                                    const float *log_sum, const float *expected, const bf16 *d_attended, float *d_key, float *d_value) {
	__shared__ Tile queries, d_outputs;
	__shared__ Node nodes[TILE];
	__shared__ float log_sums[TILE], expectations[TILE];
	const Tree tree = *shape;
	Rows keys, values;
	Node own[2];
#pragma unroll
	for (int half = 0; half < 2; half++) {
		own[half] = node_at(tree, depths, ends, blockIdx.x * TILE + row_of(half));
		load_row(keys, half, own[half].end ? key + tree.key_at(own[half].index) * WIDTH : nullptr);
		load_row(values, half, own[half].end ? value + tree.key_at(own[half].index) * WIDTH : nullptr);
	}
	Sums key_sums = {}, value_sums = {};
	// Descendants follow their ancestor without a gap, so the first tile with none is the end.
	for (int first = blockIdx.x * TILE; __syncthreads_or(own[0].end > first || own[1].end > first); first += TILE) {
		tree.load_queries(queries, query, first);
		tree.load_queries(d_outputs, d_attended, first);
		if (threadIdx.x < TILE) {
			Node node = nodes[threadIdx.x] = node_at(tree, depths, ends, first + threadIdx.x);
			log_sums[threadIdx.x] = node.end ? log_sum[tree.query_at(node.index)] : 0;
			expectations[threadIdx.x] = node.end ? expected[tree.query_at(node.index)] : 0;
		}
		__syncthreads();
#pragma unroll 1
		for (int q = 0; q < TILE; q += 16) {
			Scores weights = score(keys, queries, q), d_scores = score(values, d_outputs, q);
			each_score([&](int half, int column, int p, int i) {
				float &weight = weights.part[p][i];
				weight = sees(tree, nodes[q + column], own[half]) ? __expf(weight * score_scale() - log_sums[q + column]) : 0;
				d_scores.part[p][i] = weight * (d_scores.part[p][i] - expectations[q + column]) * score_scale();
			});
			mix(value_sums, weights, d_outputs, q);
			mix(key_sums, d_scores, queries, q);
		}
	}
#pragma unroll
	for (int half = 0; half < 2; half++) {
		if (!own[half].end) continue;
		store_row(d_key + tree.query_at(own[half].index) * WIDTH, key_sums, half, 1);
		store_row(d_value + tree.query_at(own[half].index) * WIDTH, value_sums, half, 1);
	}
}
