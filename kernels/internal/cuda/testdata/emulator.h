// Enough of CUDA to run the kernels' own source on a CPU, under the sanitizers.
//
// Each thread of a block is a fiber. A warp runs until it meets a block's barrier, and a lane until
// it meets a warp-wide instruction, so threads drift as far apart as the hardware would allow and a
// missing barrier shows. Odd blocks run their threads in reverse.
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define KERNEL(...) void
#define DEVICE inline
#define __shared__ static
#define __expf expf
#define __ffs __builtin_ffs

using std::max;

struct alignas(16) uint4 { unsigned x, y, z, w; };
struct Index { unsigned x, y, z; };
inline Index threadIdx, blockIdx, gridDim;

namespace emulator {

[[noreturn]] inline void fail(const char *why) {
	fprintf(stderr, "emulator: %s\n", why);
	_Exit(1);
}

enum State { READY, AT_WARP, AT_BLOCK, DONE };
constexpr size_t STACK = 64 << 10;

struct Thread {
	ucontext_t context;
	std::vector<char> stack = std::vector<char>(STACK);
	State state;
	// What it offers to its warp's collective instruction. Two sets alternate, so that a lane
	// which runs ahead does not overwrite what the others have yet to read.
	struct Offer { unsigned words[6]; const unsigned short *row; } offers[2];
	int turn;
	struct Copy { void *to; const void *from; int bytes; };
	std::vector<Copy> copies; // started and not finished
};

inline std::vector<Thread> threads;
inline std::function<void()> body;
inline ucontext_t scheduler;
inline const void *scheduler_stack;
inline size_t scheduler_stack_size;

inline void pause(State state) {
	Thread &self = threads[threadIdx.x];
	self.state = state;
	__sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_stack_size);
	swapcontext(&self.context, &scheduler);
	__sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

inline void enter() {
	__sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_size);
	for (;; pause(DONE)) body();
}

// Runs a warp until all its lanes are at the block's barrier, or have ended.
inline State run_warp(unsigned warp, bool reversed) {
	for (;;) {
		for (unsigned i = 0; i < 32; i++) {
			threadIdx.x = 32 * warp + (reversed ? 31 - i : i);
			Thread &thread = threads[threadIdx.x];
			__sanitizer_start_switch_fiber(nullptr, thread.stack.data(), STACK);
			swapcontext(&scheduler, &thread.context);
			__sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
		}
		State state = threads[32 * warp].state;
		for (unsigned i = 1; i < 32; i++)
			if (threads[32 * warp + i].state != state) fail("the lanes of a warp part ways at a collective instruction");
		if (state != AT_WARP) return state;
	}
}

inline void run_block(bool reversed) {
	for (Thread &thread : threads) thread.turn = 0;
	for (unsigned warps = threads.size() / 32;;) {
		unsigned ended = 0;
		for (unsigned i = 0; i < warps; i++) ended += run_warp(reversed ? warps - 1 - i : i, reversed) == DONE;
		if (ended == warps) return;
		if (ended > 0) fail("a warp ended while others wait at a barrier");
	}
}

inline void launch(Index grid, unsigned count, std::function<void()> kernel) {
	gridDim = grid, body = kernel, threads.resize(count);
	for (Thread &thread : threads) {
		getcontext(&thread.context);
		thread.context.uc_stack = {thread.stack.data(), 0, STACK};
		makecontext(&thread.context, enter, 0);
		thread.context.uc_stack = {}; // or AddressSanitizer clears the stack's shadow at every switch
	}
	for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
		for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
			for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) run_block((blockIdx.x + blockIdx.y + blockIdx.z) % 2);
}

// Waits for the whole warp, and returns a way to read any lane's offer.
inline auto exchange(Thread::Offer offer) {
	Thread &self = threads[threadIdx.x];
	int turn = self.turn ^= 1;
	self.offers[turn] = offer;
	pause(AT_WARP);
	return [turn, warp = &threads[threadIdx.x / 32 * 32]](unsigned lane) -> const Thread::Offer & { return warp[lane].offers[turn]; };
}

template <class To, class From> To bits(From from) {
	To to;
	memcpy(&to, &from, sizeof to);
	return to;
}

inline float half_of(unsigned pair, int index) { return bits<float>(pair >> 16 * index << 16); }

} // namespace emulator

inline void __syncthreads() { emulator::pause(emulator::AT_BLOCK); }

inline float __shfl_sync(unsigned, float x, int lane) {
	using namespace emulator;
	auto offer_of = exchange({{bits<unsigned>(x)}});
	return bits<float>(offer_of(lane).words[0]);
}

inline float __shfl_xor_sync(unsigned lanes, float x, int other) { return __shfl_sync(lanes, x, threadIdx.x % 32 ^ other); }

inline unsigned __ballot_sync(unsigned, bool vote) {
	auto offer_of = emulator::exchange({{vote}});
	unsigned votes = 0;
	for (unsigned lane = 0; lane < 32; lane++) votes |= offer_of(lane).words[0] << lane;
	return votes;
}

inline int __reduce_max_sync(unsigned, int x) {
	auto offer_of = emulator::exchange({{(unsigned)x}});
	for (unsigned lane = 0; lane < 32; lane++) x = max(x, (int)offer_of(lane).words[0]);
	return x;
}

// The destination holds NaN from a copy's start to its end, so reading it too early or too late shows.
template <int BYTES> void start_copy(void *to, const void *from, bool exists) {
	if ((uintptr_t)to % BYTES || (uintptr_t)from % BYTES) emulator::fail("cp.async needs aligned addresses");
	static const char zeros[BYTES] = {};
	memset(to, 0xff, BYTES);
	emulator::threads[threadIdx.x].copies.push_back({to, exists ? from : zeros, BYTES});
}

inline void finish_copies() {
	auto &copies = emulator::threads[threadIdx.x].copies;
	for (auto copy : copies) memcpy(copy.to, copy.from, copy.bytes);
	copies.clear();
}

inline unsigned narrow_pair(float first, float second) {
	auto narrow = [](float x) {
		unsigned b = emulator::bits<unsigned>(x);
		return std::isnan(x) ? 0x7fff : (b + 0x7fff + (b >> 16 & 1)) >> 16;
	};
	return narrow(first) | narrow(second) << 16;
}

// The layouts are those of the PTX manual's m16n8k16 fragments.
inline void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
	using namespace emulator;
	auto offer_of = exchange({{a[0], a[1], a[2], a[3], b0, b1}});
	for (int i = 0; i < 4; i++) {
		int row = threadIdx.x % 32 / 4 + i / 2 * 8, column = threadIdx.x % 4 * 2 + i % 2;
		for (int k = 0; k < 16; k++)
			sums[i] += half_of(offer_of(row % 8 * 4 + k % 8 / 2).words[row / 8 + k / 8 * 2], k % 2) *
			           half_of(offer_of(column * 4 + k % 8 / 2).words[4 + k / 8], k % 2);
	}
}

inline void load_matrices(unsigned (&parts)[4], const unsigned short *row, bool transposed) {
	using namespace emulator;
	if ((uintptr_t)row % 16) fail("ldmatrix needs rows aligned to 16 bytes");
	auto offer_of = exchange({{}, row});
	unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
	for (int m = 0; m < 4; m++) {
		auto element = [&](unsigned i) -> unsigned { return transposed ? offer_of(8 * m + pair + i).row[group] : offer_of(8 * m + group).row[pair + i]; };
		parts[m] = element(0) | element(1) << 16;
	}
}
