// What the tree attention kernels share, for heads of WIDTH bf16 elements.
//
// A block of four warps owns 64 rows (queries, or keys), and streams tiles of columns (the
// others) through shared memory. A warp keeps its 16 rows in registers, laid out for the tensor
// cores, so a thread has a share of two rows: its "halves".

typedef unsigned short bf16;
constexpr int ROWS = 64, THREADS = 128;
constexpr int TILE = WIDTH > 128 ? 16 : 32; // so that four tiles fit in 48 KiB
constexpr float MASKED = -1e30f; // finite, so that a query which sees nothing gives no NaN

// The padding puts the eight rows of a matrix in different banks.
struct alignas(16) Tile { bf16 at[TILE][WIDTH + 8]; };
struct Rows { unsigned part[WIDTH / 16][4]; }; // [16, WIDTH] of bf16
struct Sums { float part[WIDTH / 8][4]; };     // [16, WIDTH] of floats
struct Scores { float part[2][4]; };           // [16, 16] of floats

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int row_of(int half) { return threadIdx.x / 32 * 16 + lane() / 4 + 8 * half; }
// The column, of 16, that element i of a Scores' part p lies in. Its half is i / 2.
DEVICE int column_of(int p, int i) { return 8 * p + lane() % 4 * 2 + i % 2; }

// Loads one half of a thread's rows. A null row is zeros.
DEVICE void load_row(Rows &rows, int half, const bf16 *row) {
#pragma unroll
	for (int d = 0; d < WIDTH / 8; d++) rows.part[d / 2][d % 2 * 2 + half] = row ? *(const unsigned *)(row + column_of(d, 0)) : 0;
}

DEVICE void store_row(bf16 *row, const Sums &sums, int half, float scale) {
#pragma unroll
	for (int d = 0; d < WIDTH / 8; d++) *(unsigned *)(row + column_of(d, 0)) = narrow_pair(sums.part[d][2 * half] * scale, sums.part[d][2 * half + 1] * scale);
}

// The whole block starts to fill a tile from the count rows that are left, and with zeros after those.
DEVICE void load_tile(Tile &tile, const bf16 *first, long long stride, int count) {
#pragma unroll
	for (int i = 0; i < TILE * WIDTH / 8 / THREADS; i++) {
		int piece = i * THREADS + threadIdx.x, row = piece / (WIDTH / 8), d = piece % (WIDTH / 8) * 8;
		start_copy<16>(&tile.at[row][d], first + (row < count ? row * stride + d : 0), row < count);
	}
}

// Visits the tiles that next() names by their first column, until it gives -1. While one of two stages
// is visited, the other is loaded.
template <class Stage, class Next, class Load, class Visit> DEVICE void stream(Stage (&stages)[2], Next next, Load load, Visit visit) {
	int first = next();
	if (first >= 0) load(stages[0], first);
	for (int stage = 0; first >= 0; stage ^= 1) {
		const int following = next();
		finish_copies();
		__syncthreads(); // this stage is whole, and the other is no longer read
		if (following >= 0) load(stages[stage ^ 1], following);
		visit(stages[stage], first);
		first = following;
	}
}

// rows · (16 rows of the tile)ᵀ
DEVICE Scores score(const Rows &rows, const Tile &tile, int first) {
	Scores scores = {};
#pragma unroll
	for (int d = 0; d < WIDTH / 16; d++) {
		unsigned b[4];
		load_matrices(b, &tile.at[first + lane() / 16 * 8 + lane() % 8][16 * d + lane() / 8 % 2 * 8], false);
		multiply_add(scores.part[0], rows.part[d], b[0], b[1]);
		multiply_add(scores.part[1], rows.part[d], b[2], b[3]);
	}
	return scores;
}

// sums += weights · (16 rows of the tile). A product's result has the layout of the next one's operand.
DEVICE void mix(Sums &sums, const Scores &weights, const Tile &tile, int first) {
	unsigned a[4];
#pragma unroll
	for (int i = 0; i < 4; i++) a[i] = narrow_pair(weights.part[i / 2][i % 2 * 2], weights.part[i / 2][i % 2 * 2 + 1]);
#pragma unroll
	for (int d = 0; d < WIDTH / 16; d++) {
		unsigned b[4];
		load_matrices(b, &tile.at[first + lane() % 16][16 * d + lane() / 16 * 8], true);
		multiply_add(sums.part[2 * d], a, b[0], b[1]);
		multiply_add(sums.part[2 * d + 1], a, b[2], b[3]);
	}
}

// Calls visit(half, column of 16, p, i) for a thread's eight elements of a Scores.
template <class Visit> DEVICE void each_score(Visit visit) {
#pragma unroll
	for (int e = 0; e < 8; e++) visit(e % 4 / 2, column_of(e / 4, e % 4), e / 4, e % 4);
}

template <class Visible> DEVICE void mask(Scores &scores, Visible visible) {
	each_score([&](int half, int column, int p, int i) {
		if (!visible(half, column)) scores.part[p][i] = MASKED;
	});
}

DEVICE float score_scale() { return 1 / sqrtf(WIDTH); }

// An online softmax over the tiles that a warp's queries meet.
struct Softmax {
	Sums mixed = {};
	float peak[2] = {MASKED, MASKED}, sum[2] = {0, 0}; // sum is this thread's share of its row's

	// If the tile is masked, visible(half, key of the tile) is the mask.
	template <class Visible> DEVICE void absorb(const Rows &queries, const Tile &keys, const Tile &values, bool masked, Visible visible) {
		Scores scores[TILE / 16];
		float highest[2] = {peak[0], peak[1]};
#pragma unroll
		for (int k = 0; k < TILE / 16; k++) scores[k] = score(queries, keys, 16 * k);
#pragma unroll
		for (int k = 0; k < TILE / 16; k++) {
			if (masked) mask(scores[k], [&](int half, int column) { return visible(half, 16 * k + column); });
			each_score([&](int half, int, int p, int i) { highest[half] = fmaxf(highest[half], scores[k].part[p][i] *= score_scale()); });
		}
#pragma unroll
		for (int half = 0; half < 2; half++) {
			for (int other = 1; other < 4; other *= 2) highest[half] = fmaxf(highest[half], __shfl_xor_sync(~0u, highest[half], other));
			float shrink = __expf(peak[half] - highest[half]);
			peak[half] = highest[half], sum[half] *= shrink;
#pragma unroll
			for (int d = 0; d < WIDTH / 8; d++) mixed.part[d][2 * half] *= shrink, mixed.part[d][2 * half + 1] *= shrink;
		}
#pragma unroll
		for (int k = 0; k < TILE / 16; k++) {
			each_score([&](int half, int, int p, int i) { sum[half] += scores[k].part[p][i] = __expf(scores[k].part[p][i] - peak[half]); });
			mix(mixed, scores[k], values, 16 * k);
		}
	}

	// Writes one half's mean value and log of the denominator as row "at", unless that is negative.
	// All the lanes of a warp call it.
	DEVICE void finish(int half, long long at, bf16 *attended, float *log_sum) {
		float total = sum[half];
		for (int other = 1; other < 4; other *= 2) total += __shfl_xor_sync(~0u, total, other);
		if (at < 0) return;
		store_row(attended + at * WIDTH, mixed, half, total == 0 ? 0 : 1 / total);
		if (lane() % 4 == 0) log_sum[at] = total == 0 ? MASKED : peak[half] + logf(total);
	}
};
