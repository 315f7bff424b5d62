package ranks

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

// Open MPI's binary interface, in which a handle is the address of a global. It is loaded at run
// time, so that nobody else needs it. Its default is to end the job on an error, so none is checked.
typedef void *handle;
static handle everyone, bytes, integers, floats, addition;
static int (*init)(void *, void *, int, int *), (*finalize)(void), (*end_job)(handle, int);
static int (*comm_rank)(handle, int *), (*comm_size)(handle, int *), (*test)(handle *, int *, void *);
static int (*start_allgather)(const void *, int, handle, void *, int, handle, handle, handle *);
static int (*allgatherv)(const void *, int, handle, void *, const int *, const int *, handle, handle);
static int (*allreduce)(const void *, void *, int, handle, handle, handle);

static const char *start(int *index, int *count) {
	enum { THREAD_SERIALIZED = 2 };
	void *library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
	if (!library) return dlerror();
#define FIND(variable, name) if (!(*(void **)&variable = dlsym(library, name))) return dlerror()
	FIND(everyone, "ompi_mpi_comm_world"); FIND(bytes, "ompi_mpi_byte"); FIND(integers, "ompi_mpi_int");
	FIND(floats, "ompi_mpi_float"); FIND(addition, "ompi_mpi_op_sum");
	FIND(init, "MPI_Init_thread"); FIND(finalize, "MPI_Finalize"); FIND(end_job, "MPI_Abort");
	FIND(comm_rank, "MPI_Comm_rank"); FIND(comm_size, "MPI_Comm_size"); FIND(test, "MPI_Test");
	FIND(start_allgather, "MPI_Iallgather"); FIND(allgatherv, "MPI_Allgatherv"); FIND(allreduce, "MPI_Allreduce");
	int provided;
	init(NULL, NULL, THREAD_SERIALIZED, &provided);
	comm_rank(everyone, index), comm_size(everyone, count);
	return NULL;
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

// MPI's own waiting would keep a core busy, and cannot give up. This sleeps after the first moment.
static int gather_sizes(int own, int *sizes, double timeout) {
	handle request;
	start_allgather(&own, 1, integers, sizes, 1, integers, everyone, &request);
	double started = now();
	for (int done; test(&request, &done, NULL), !done;) {
		double waited = now() - started;
		if (timeout && waited > timeout) return 0;
		if (waited > 2e-3) nanosleep(&(struct timespec){0, waited > 1 ? 5000000 : 200000}, NULL);
	}
	return 1;
}

static void gather(const void *own, int size, void *all, const int *sizes, const int *offsets) {
	allgatherv(own, size, bytes, all, sizes, offsets, bytes, everyone);
}

static void sum_floats(void *values, int count) {
	void *const in_place = (void *)1;
	allreduce(in_place, values, count, floats, addition, everyone);
}

static void finish(void) { finalize(); }
static void abort_job(void) { end_job(everyone, 1); }
*/
import "C"

import (
	"fmt"
	"runtime"
	"time"
	"unsafe"
)

func start() (index, count int, err error) {
	runtime.LockOSThread() // MPI wants to end on the thread that began it
	var i, n C.int
	if reason := C.start(&i, &n); reason != nil {
		return 0, 0, fmt.Errorf("MPI cannot be loaded (%s)", C.GoString(reason))
	}
	return int(i), int(n), nil
}

func finish() { C.finish() }

// abort ends every rank, and does not return.
func abort() { C.abort_job() }

// allGather gives every rank's message, none of which may be empty. With a timeout of 0 it waits for ever.
func allGather(own []byte, count int, timeout time.Duration) (messages [][]byte, arrived bool) {
	sizes := make([]C.int, count)
	offsets := make([]C.int, count+1)
	if C.gather_sizes(C.int(len(own)), &sizes[0], C.double(timeout.Seconds())) == 0 {
		return nil, false
	}
	for rank, size := range sizes {
		offsets[rank+1] = offsets[rank] + size
	}
	all := make([]byte, offsets[count])
	C.gather(unsafe.Pointer(&own[0]), C.int(len(own)), unsafe.Pointer(&all[0]), &sizes[0], &offsets[0])
	for rank := range count {
		messages = append(messages, all[offsets[rank]:offsets[rank+1]])
	}
	return messages, true
}

func sumFloats(floats []byte) { C.sum_floats(unsafe.Pointer(&floats[0]), C.int(len(floats)/4)) }
