// Attention of one new token a row over its prompt's keys and its own. The grid is (r, h, groups of 8 query heads).
// Query and attended are [r, h, g, d], a cache is [slots, h, k, d], and its ages are [r, k].
//
// The work is bound by memory, so keys and values go straight to registers, 16 bytes a load. The warps of a block
// split the keys among them, in chunks of 16, and merge their softmaxes at the end.
//
// A sum over d may take d in any order, so each thread gives the tensor cores the elements that it happened to load.

typedef unsigned short bf16;
constexpr int THREADS = 128, WARPS = THREADS / 32, CHUNK = 16, QUERIES = 8;
constexpr float MASKED = -1e30f;

struct Settings { int group, lanes, prompt_columns, own_columns, window; };

// In the tensor cores' layout, a quad of threads shares a row.
DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int quad() { return lane() / 4; }
DEVICE int in_quad() { return lane() % 4; }

// Up to 16 keys, with their values and ages.
struct Chunk {
	const bf16 *keys, *values;
	const int *ages;
	int count, window;

	DEVICE bool sees(int key) const {
		int age = key < count ? ages[key] : -1;
		return age >= 0 && (window == 0 || age < window);
	}
	DEVICE bool sees_any() const {
		bool any = false;
#pragma unroll
		for (int key = 0; key < CHUNK; key++) any |= sees(key);
		return any;
	}
	DEVICE uint4 load(const bf16 *array, int key, int d) const { return *(const uint4 *)(array + (key < count ? key : 0) * WIDTH + d); }
};

// The four keys of a chunk whose scores a thread holds.
DEVICE int own_key(int i) { return i / 2 * 8 + 2 * in_quad() + i % 2; }

DEVICE unsigned word(const uint4 &words, int i) { return i == 0 ? words.x : i == 1 ? words.y : i == 2 ? words.z : words.w; }
DEVICE unsigned low_halves(unsigned first, unsigned second) { return (first & 0xffff) | second << 16; }
DEVICE unsigned high_halves(unsigned first, unsigned second) { return first >> 16 | (second & 0xffff0000); }

// A warp's online softmax. Peak and sum are those of the query quad(). The values are mixed transposed, so that
// eight queries fill the product: mixed[p][i] is of the query 2·in_quad() + i % 2, at element_of(p, i).
struct Softmax {
	float peak = MASKED, sum = 0;
	float mixed[WIDTH / 16][4] = {};

	static DEVICE int element_of(int p, int i) { return p / 4 * 64 + 8 * quad() + p % 4 * 2 + i / 2; }

	// At least one key must be visible.
	DEVICE void absorb(const uint4 (&query)[WIDTH / 32], const Chunk &chunk) {
		uint4 keys[2][WIDTH / 32], values[4][WIDTH / 64];
#pragma unroll
		for (int i = 0; i < WIDTH / 16; i++) keys[i % 2][i / 2] = chunk.load(chunk.keys, i % 2 * 8 + quad(), i / 2 * 32 + 8 * in_quad());
#pragma unroll
		for (int i = 0; i < WIDTH / 16; i++) values[i % 4][i / 4] = chunk.load(chunk.values, own_key(i % 4), i / 4 * 64 + 8 * quad());

		float scores[2][4] = {}; // only the first two of each, since rows 8 to 15 have no query
#pragma unroll
		for (int d = 0; d < WIDTH / 16; d++) {
			const int first = d % 2 * 2;
			const unsigned a[4] = {word(query[d / 2], first), 0, word(query[d / 2], first + 1), 0};
#pragma unroll
			for (int half = 0; half < 2; half++) multiply_add(scores[half], a, word(keys[half][d / 2], first), word(keys[half][d / 2], first + 1));
		}
		float weights[4], highest = peak;
#pragma unroll
		for (int i = 0; i < 4; i++) {
			weights[i] = chunk.sees(own_key(i)) ? scores[i / 2][i % 2] * (1 / sqrtf(WIDTH)) : MASKED;
			highest = fmaxf(highest, weights[i]);
		}
		for (int other = 1; other < 4; other *= 2) highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, other));
		const float shrink = __expf(peak - highest);
		peak = highest;
		sum *= shrink;
#pragma unroll
		for (int i = 0; i < 4; i++) sum += weights[i] = __expf(weights[i] - peak);

		const float shrinks[2] = {__shfl_sync(~0u, shrink, 8 * in_quad()), __shfl_sync(~0u, shrink, 8 * in_quad() + 4)};
		const unsigned b0 = narrow_pair(weights[0], weights[1]), b1 = narrow_pair(weights[2], weights[3]);
#pragma unroll
		for (int p = 0; p < WIDTH / 16; p++) {
			unsigned pairs[4];
#pragma unroll
			for (int i = 0; i < 4; i++) {
				pairs[i] = word(values[i][p / 4], p % 4);
				mixed[p][i] *= shrinks[i % 2];
			}
			const unsigned a[4] = {low_halves(pairs[0], pairs[1]), high_halves(pairs[0], pairs[1]), low_halves(pairs[2], pairs[3]), high_halves(pairs[2], pairs[3])};
			multiply_add(mixed[p], a, b0, b1);
		}
	}

	// Merges the block's warps, and writes the first count queries' results. A row that sees nothing gets zeros.
	DEVICE void finish(bf16 *attended, int count) {
		__shared__ float peaks[WARPS][QUERIES], sums[WARPS][QUERIES], parts[WARPS][QUERIES][WIDTH + 1];
		const int own = threadIdx.x / 32;
		for (int other = 1; other < 4; other *= 2) sum += __shfl_xor_sync(~0u, sum, other);
		peaks[own][quad()] = peak;
		sums[own][quad()] = sum;
#pragma unroll
		for (int i = 0; i < WIDTH / 4; i++) parts[own][2 * in_quad() + i % 2][element_of(i / 4, i % 4)] = mixed[i / 4][i % 4];
		__syncthreads();
		for (int at = 2 * threadIdx.x; at < count * WIDTH; at += 2 * THREADS) {
			const int query = at / WIDTH, d = at % WIDTH;
			float highest = MASKED, total = 0, first = 0, second = 0;
			for (int warp = 0; warp < WARPS; warp++) highest = fmaxf(highest, peaks[warp][query]);
			for (int warp = 0; warp < WARPS; warp++) {
				const float share = __expf(peaks[warp][query] - highest);
				total += share * sums[warp][query];
				first += share * parts[warp][query][d];
				second += share * parts[warp][query][d + 1];
			}
			const float scale = total == 0 ? 0 : 1 / total;
			*(unsigned *)(attended + at) = narrow_pair(first * scale, second * scale);
		}
	}
};

KERNEL(THREADS) decode_attention(const Settings *settings, const bf16 *query, const int *seats, const bf16 *prompt_keys, const bf16 *prompt_values,
                                 const int *prompt_ages, const bf16 *own_keys, const bf16 *own_values, const int *own_ages, bf16 *attended) {
	const Settings s = *settings;
	const long long row = blockIdx.x, head = blockIdx.y, heads = gridDim.y, prompt = seats[row] / s.lanes;
	const int first_query = blockIdx.z * QUERIES, queries = s.group - first_query < QUERIES ? s.group - first_query : QUERIES;
	const long long start = ((row * heads + head) * s.group + first_query) * WIDTH;
	uint4 own_query[WIDTH / 32] = {};
#pragma unroll
	for (int i = 0; i < WIDTH / 32; i++)
		if (quad() < queries) own_query[i] = *(const uint4 *)(query + start + quad() * WIDTH + 32 * i + 8 * in_quad());

	// The prompt's chunks come first. One past the last has no keys.
	const int prompt_chunks = (s.prompt_columns + CHUNK - 1) / CHUNK, chunks = prompt_chunks + (s.own_columns + CHUNK - 1) / CHUNK;
	auto chunk_at = [&](int index) {
		const bool shared = index < prompt_chunks;
		const int columns = shared ? s.prompt_columns : s.own_columns, column = (shared ? index : index - prompt_chunks) * CHUNK;
		const long long at = (((shared ? prompt : row) * heads + head) * columns + column) * WIDTH;
		return Chunk{(shared ? prompt_keys : own_keys) + at, (shared ? prompt_values : own_values) + at,
		             (shared ? prompt_ages : own_ages) + row * columns + column, columns - column, s.window};
	};
	Softmax softmax;
	for (int first = threadIdx.x / 32; first < chunks; first += 32 * WARPS) {
		// Each lane looks into one of the warp's next chunks, so the empty ones cost one wait in all.
		for (unsigned left = __ballot_sync(~0u, chunk_at(first + WARPS * lane()).sees_any()); left != 0; left &= left - 1) {
			softmax.absorb(own_query, chunk_at(first + WARPS * (__ffs(left) - 1)));
		}
	}
	softmax.finish(attended + start, queries);
}
