package plugin

/*
#cgo linux LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>

// start_driver gives the cause of a failure, or NULL.
static const char *start_driver(void) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver) return dlerror();
	int (*init)(unsigned) = dlsym(driver, "cuInit");
	int (*describe)(int, const char **) = dlsym(driver, "cuGetErrorString");
	if (!init || !describe) return "libcuda.so.1 has no cuInit";
	int failure = init(0);
	const char *cause = "cuInit failed";
	if (failure) describe(failure, &cause);
	return failure ? cause : NULL;
}
*/
import "C"

import (
	"runtime"

	"fullstep/internal/input"
)

// ExplainCUDA adds the driver's own words to a failure of the CUDA plugin to start. Whatever went wrong,
// the plugin says that it sees no GPU.
func ExplainCUDA(failure error) error {
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	cause := C.start_driver()
	if cause == nil {
		return failure
	}
	return input.Errorf("the NVIDIA driver does not start: %s. Install or reload it, give a container the GPUs with --gpus all, or use --device cpu",
		C.GoString(cause))
}
