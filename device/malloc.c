// Makes glibc's allocator suit the CPU plugin, which allocates every result afresh.
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

// One arena lets any thread reuse what another has freed. It must be asked for before there are threads.
// A machine with a GPU keeps its arrays elsewhere, and the compiler's threads would queue for the arena.
__attribute__((constructor)) static void share_one_arena(void) {
	if (access("/dev/nvidiactl", F_OK) != 0) mallopt(M_ARENA_MAX, 1);
}

static atomic_int reuses;

void reuse_freed_memory(size_t expected) {
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	// Grow the heap in one piece, untouched, so that all of it can be marked for huge pages.
	char *heap = malloc(expected);
	if (heap) madvise(heap + (-(uintptr_t)heap & 4095), expected - 4096, MADV_HUGEPAGE);
	free(heap);
	reuses = 1;
}

void return_freed_memory(void) { malloc_trim(0); }

// The next two take the place of glibc's own. Those look for a hole with room to spare for the alignment, so an array does not fit
// where one of its size was freed, and the heap keeps growing. Here an array and its header fill whole cache lines. Its hole and
// the block after it are then aligned already, and plain malloc finds them.
__attribute__((weak)) void *aligned_alloc(size_t alignment, size_t size) {
	const size_t line = 64, header = sizeof(size_t), least_array = 4096;
	if (!reuses || alignment == 0 || alignment > line || size < least_array || size > PTRDIFF_MAX) return memalign(alignment, size);
	size = (size + header + line - 1) / line * line - header;
	void *block = malloc(size);
	if ((uintptr_t)block % alignment == 0) return block;
	free(block);
	return memalign(alignment, size);
}

__attribute__((weak)) int posix_memalign(void **result, size_t alignment, size_t size) {
	if (alignment < sizeof(void *) || (alignment & (alignment - 1)) != 0) return EINVAL;
	void *block = aligned_alloc(alignment, size);
	if (!block) return ENOMEM;
	*result = block;
	return 0;
}
#else
void reuse_freed_memory(size_t expected) {}
void return_freed_memory(void) {}
#endif
