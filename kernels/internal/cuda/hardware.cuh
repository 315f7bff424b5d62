// The instructions that the kernels use beyond plain C++. testdata/emulator.h gives the same names
// on a CPU. No header of CUDA's is needed, so NVRTC alone can compile everything.
#define KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__) void // threads, and the blocks to fit on a multiprocessor
#define DEVICE __device__ __forceinline__

// Two floats as bf16, the first in the low half.
DEVICE unsigned narrow_pair(float first, float second) {
	unsigned pair;
	asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
	return pair;
}

// sums [16, 8] += a [16, 16] · b [16, 8], on tensor cores. With row = lane / 4 and pair = 2·(lane % 4):
//   sums  (row, pair), (row, pair + 1), (row + 8, pair), (row + 8, pair + 1)
//   a     two columns each, from (row, pair), (row + 8, pair), (row, pair + 8), (row + 8, pair + 8)
//   b     two rows each of column "row", from pair and from pair + 8
DEVICE void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
	asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
	    : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
	    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Loads four 8 × 8 matrices from shared memory. Lane l names row l % 8 of matrix l / 8, and gets
// the two columns from (row, pair) of each matrix, or of each one's transpose.
DEVICE void load_matrices(unsigned (&parts)[4], const unsigned short *row, bool transposed) {
	unsigned address = (unsigned)__cvta_generic_to_shared(row);
	if (transposed)
		asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
		             : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3]) : "r"(address) : "memory");
	else
		asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
		             : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3]) : "r"(address) : "memory");
}

// Starts to copy 4 or 16 bytes to shared memory, or if they do not exist, to write zeros there.
template <int BYTES> DEVICE void start_copy(void *to, const void *from, bool exists) {
	unsigned address = (unsigned)__cvta_generic_to_shared(to);
	if (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(exists ? 16 : 0) : "memory");
	else asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(exists ? 4 : 0) : "memory");
}

// Waits for this thread's copies.
DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
