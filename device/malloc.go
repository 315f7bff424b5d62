package device

/*
#include <stddef.h>
void reuse_freed_memory(size_t expected);
void return_freed_memory(void);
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
