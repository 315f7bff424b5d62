package device

/*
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

static void reuse_freed_memory(size_t expected) {
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	// Grow the heap in one piece, untouched, so that all of it can be marked for huge pages.
	char *heap = malloc(expected);
	if (heap) madvise(heap + (-(uintptr_t)heap & 4095), expected - 4096, MADV_HUGEPAGE);
	free(heap);
}

static void return_freed_memory(void) { malloc_trim(0); }
#else
static void reuse_freed_memory(size_t expected) {}
static void return_freed_memory(void) {}
#endif
*/
import "C"

import (
	"fmt"
	"os"
	"sync"
)

// reuseFreedMemory keeps glibc from handing large blocks back to the kernel. The CPU plugin
// allocates every result afresh, and would pay a page fault for each 4 KiB of each one.
var reuseFreedMemory = sync.OnceFunc(func() { C.reuse_freed_memory(C.size_t(hostMemory(os.DirFS("/")) / 2)) })

// limitFreedMemory hands freed blocks back after all, once a quarter of the memory is resident but in no buffer.
// KV caches of changing sizes leave holes that the next one does not fit.
func (d *Device) limitFreedMemory() {
	sizes, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return // not Linux, so not glibc either
	}
	var mapped, resident int64
	if _, err := fmt.Sscan(string(sizes), &mapped, &resident); err == nil && resident*int64(os.Getpagesize())-d.held.Load() > d.memory/4 {
		C.return_freed_memory()
	}
}
