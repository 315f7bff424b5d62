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

// How much a range of queries sees of a warp's keys, of which each lane brings one.
enum Overlap { NONE, SOME, ALL };

DEVICE Overlap overlap(const Tree &tree, Node key, int first_query, int last_query) {
	if (__ballot_sync(~0u, key.index <= last_query && first_query < key.end) == 0) return NONE;
	const bool seen_by_all = key.index <= first_query && last_query < key.end && tree.window == 0;
	return __ballot_sync(~0u, seen_by_all) == ~0u ? ALL : SOME;
}

DEVICE int first_row_of_warp() { return blockIdx.x * ROWS + threadIdx.x / 32 * 16; }

struct KeyStage {
	Tile keys, values;
	int depths[TILE], ends[TILE];

	DEVICE Node node(int first, int column) const { return {first + column, depths[column], ends[column]}; }
};

// Names the tiles that hold an ancestor of one of the block's queries. A warp's lanes look into 32 tiles at once.
struct AncestorTiles {
	const int *ends;
	int first_query, end;
	int start = -32 * TILE;
	unsigned left = 0;

	DEVICE bool is_needed(int first) const {
		if (first >= first_query) return first < end;
		bool needed = false;
#pragma unroll
		for (int i = 0; i < TILE; i += 4) {
			const uint4 four = *(const uint4 *)(ends + first + i);
			needed |= (four.x > first_query) | (four.y > first_query) | (four.z > first_query) | (four.w > first_query);
		}
		return needed;
	}

	DEVICE int operator()() {
		while (left == 0) {
			start += 32 * TILE;
			if (start >= end) return -1;
			left = __ballot_sync(~0u, is_needed(start + lane() * TILE));
		}
		const int first = start + (__ffs(left) - 1) * TILE;
		left &= left - 1;
		return first;
	}
};

// Calls visit(stage, first key, masked) with each tile of keys of which the warp's queries see any.
template <class Visit> DEVICE void each_key_tile(const Tree &tree, const bf16 *key, const bf16 *value, const int *depths, const int *ends, Visit visit) {
	__shared__ KeyStage stages[2];
	const int first_query = blockIdx.x * ROWS, end = first_query + ROWS < tree.tokens ? first_query + ROWS : tree.tokens;
	auto load = [&](KeyStage &stage, int first) {
		tree.load_keys(stage.keys, key, first);
		tree.load_keys(stage.values, value, first);
		if (threadIdx.x >= TILE) return;
		const bool exists = first + lane() < tree.tokens;
		const int token = exists ? first + lane() : 0;
		start_copy<4>(&stage.depths[lane()], depths + token, exists);
		start_copy<4>(&stage.ends[lane()], ends + token, exists);
	};
	stream(stages, AncestorTiles{ends, first_query, end}, load, [&](const KeyStage &stage, int first) {
		const Overlap seen = overlap(tree, stage.node(first, lane() % TILE), first_row_of_warp(), first_row_of_warp() + 15);
		if (seen != NONE) visit(stage, first, seen == SOME);
	});
}

KERNEL(THREADS) tree_attention(const Tree *shape, const bf16 *query, const bf16 *key, const bf16 *value, const int *depths, const int *ends,
                               bf16 *attended, float *log_sum) {
	const Tree tree = *shape;
	Rows queries;
	Node own[2];
#pragma unroll
	for (int half = 0; half < 2; half++) {
		own[half] = node_at(tree, depths, ends, blockIdx.x * ROWS + row_of(half));
		load_row(queries, half, own[half].end ? query + tree.query_at(own[half].index) * WIDTH : nullptr);
	}
	Softmax softmax;
	each_key_tile(tree, key, value, depths, ends, [&](const KeyStage &stage, int first, bool masked) {
		softmax.absorb(queries, stage.keys, stage.values, masked, [&](int half, int k) { return sees(tree, own[half], stage.node(first, k)); });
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
		own[half] = node_at(tree, depths, ends, blockIdx.x * ROWS + row_of(half));
		long long at = tree.query_at(own[half].index);
		load_row(queries, half, own[half].end ? query + at * WIDTH : nullptr);
		load_row(d_outputs, half, own[half].end ? d_attended + at * WIDTH : nullptr);
		own_log_sum[half] = own[half].end ? log_sum[at] : 0, own_expected[half] = own[half].end ? expected[at] : 0;
	}
	Sums sums = {};
	each_key_tile(tree, key, value, depths, ends, [&](const KeyStage &stage, int first, bool masked) {
#pragma unroll 1
		for (int k = 0; k < TILE; k += 16) {
			Scores scores = score(queries, stage.keys, k), d_weights = score(d_outputs, stage.values, k);
			if (masked) mask(scores, [&](int half, int column) { return sees(tree, own[half], stage.node(first, k + column)); });
			each_score([&](int half, int, int p, int i) {
				float weight = __expf(scores.part[p][i] * score_scale() - own_log_sum[half]);
				scores.part[p][i] = weight * (d_weights.part[p][i] - own_expected[half]);
			});
			mix(sums, scores, stage.keys, k);
		}
	});
#pragma unroll
	for (int half = 0; half < 2; half++)
		if (own[half].end) store_row(d_query + tree.query_at(own[half].index) * WIDTH, sums, half, score_scale());
}

struct QueryStage {
	Tile queries, d_outputs;
	int depths[TILE];
	float log_sums[TILE], expectations[TILE];
};

// One past the last descendant of the block's keys. Descendants follow their ancestor without a gap.
DEVICE int end_of_descendants(const Tree &tree, const int *ends) {
	int end = 0;
	for (int token = blockIdx.x * ROWS + lane(); token < (blockIdx.x + 1) * ROWS && token < tree.tokens; token += 32) end = max(end, ends[token]);
	return __reduce_max_sync(~0u, end);
}

// Gives each query head's share of the keys' and values' gradients, [t, h, g, d].
KERNEL(THREADS) tree_attention_keys(const Tree *shape, const bf16 *query, const bf16 *key, const bf16 *value, const int *depths, const int *ends,
                                    const float *log_sum, const float *expected, const bf16 *d_attended, bf16 *d_key, bf16 *d_value) {
	__shared__ QueryStage stages[2];
	const Tree tree = *shape;
	Rows keys, values;
	Node own[2];
#pragma unroll
	for (int half = 0; half < 2; half++) {
		own[half] = node_at(tree, depths, ends, blockIdx.x * ROWS + row_of(half));
		load_row(keys, half, own[half].end ? key + tree.key_at(own[half].index) * WIDTH : nullptr);
		load_row(values, half, own[half].end ? value + tree.key_at(own[half].index) * WIDTH : nullptr);
	}
	Sums key_sums = {}, value_sums = {};
	const Node lanes_key = node_at(tree, depths, ends, first_row_of_warp() + lane() % 16);
	const int end = end_of_descendants(tree, ends);
	auto next = [end, first = (int)blockIdx.x * ROWS - TILE]() mutable { return (first += TILE) < end ? first : -1; };
	auto load = [&](QueryStage &stage, int first) {
		tree.load_queries(stage.queries, query, first);
		tree.load_queries(stage.d_outputs, d_attended, first);
		if (threadIdx.x >= TILE) return;
		const bool exists = first + lane() < tree.tokens;
		const int token = exists ? first + lane() : 0;
		start_copy<4>(&stage.depths[lane()], depths + token, exists);
		start_copy<4>(&stage.log_sums[lane()], log_sum + tree.query_at(token), exists);
		start_copy<4>(&stage.expectations[lane()], expected + tree.query_at(token), exists);
	};
	stream(stages, next, load, [&](const QueryStage &stage, int first) {
		const Overlap seen = overlap(tree, lanes_key, first, first + TILE - 1);
		if (seen == NONE) return;
#pragma unroll 1
		for (int q = 0; q < TILE; q += 16) {
			Scores weights = score(keys, stage.queries, q), d_scores = score(values, stage.d_outputs, q);
			if (seen == SOME) mask(weights, [&](int half, int column) { return sees(tree, {first + q + column, stage.depths[q + column], 0}, own[half]); });
			each_score([&](int, int column, int p, int i) {
				float &weight = weights.part[p][i];
				weight = __expf(weight * score_scale() - stage.log_sums[q + column]);
				d_scores.part[p][i] = weight * (d_scores.part[p][i] - stage.expectations[q + column]);
			});
			mix(value_sums, weights, stage.d_outputs, q);
			mix(key_sums, d_scores, stage.queries, q);
		}
	});
#pragma unroll
	for (int half = 0; half < 2; half++) {
		if (!own[half].end) continue;
		store_row(d_key + tree.query_at(own[half].index) * WIDTH, key_sums, half, score_scale());
		store_row(d_value + tree.query_at(own[half].index) * WIDTH, value_sums, half, 1);
	}
}
