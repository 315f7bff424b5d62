package device

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void reuse_freed_memory(void) {
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	mallopt(M_ARENA_MAX, 1);
}
#else
static void reuse_freed_memory(void) {}
#endif
*/
import "C"

// reuseFreedMemory keeps glibc from handing large blocks back to the kernel. The CPU plugin
// allocates every result afresh, and would pay a page fault for each 4 KiB of each one.
// One arena lets any thread reuse what another has freed.
func reuseFreedMemory() { C.reuse_freed_memory() }
