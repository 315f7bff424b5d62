// The bridge to XLA's foreign function interface. The structs are the parts that we use of its
// c_api.h and of PJRT's FFI extension; both only ever grow at the end.
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"

struct extension { size_t size; int type; struct extension *next; };
struct version { size_t size; void *extension; int major, minor; };
struct metadata { size_t size; struct version version; uint32_t traits; };
struct metadata_request { struct extension base; struct metadata *metadata; };
struct list { size_t size; void *extension; int64_t count; int *types; const struct array *const *arrays; };
struct numbers { int dtype; size_t count; const double *values; };
struct attributes { size_t size; void *extension; int64_t count; int *types; void *names; struct numbers **values; };
struct new_error { size_t size; void *extension; const char *message; int code; };
struct schedule { size_t size; void *extension, *context; void (*run)(void *); void *argument; };
struct count_threads { size_t size; void *extension, *context; int64_t *count; };
struct drop_error { size_t size; void *extension, *error; };

struct api {
	size_t size;
	void *extension;
	struct version version;
	void *internal;
	void *(*new_error)(struct new_error *);
	void *get_message;
	void (*drop_error)(struct drop_error *);
	void *unused[8];
	void *(*schedule)(struct schedule *);
	void *(*count_threads)(struct count_threads *);
};

struct frame {
	size_t size;
	struct extension *extension;
	const struct api *api;
	void *context;
	int stage;
	struct list in, out;
	struct attributes attributes;
};

// A job outlives its call when a helper thread wakes up after all the tasks are done.
struct job {
	struct call *call;
	task_function *run;
	const void *plan;
	int64_t count;
	size_t scratch_bytes;
	int64_t workers;
	atomic_llong done;
	atomic_int holders, arrived, out_of_memory;
	struct { atomic_llong taken; char own_cache_line[56]; } stretches[]; // of the tasks, one for each worker
};

static char *thread_scratch(size_t bytes) {
	static _Thread_local char *scratch;
	static _Thread_local size_t capacity;
	if (!scratch || bytes > capacity) {
		free(scratch);
		capacity = (bytes / 4096 + 1) * 4096;
		scratch = aligned_alloc(4096, capacity);
	}
	return scratch;
}

// A worker goes through its own stretch in order, which suits prefetching, and then helps the others.
static void work(struct job *job) {
	int64_t done = 0;
	for (int64_t own = job->arrived++, turn = 0; turn < job->workers; turn++) {
		int64_t stretch = (own + turn) % job->workers, first = stretch * job->count / job->workers, end = (stretch + 1) * job->count / job->workers;
		for (int64_t task; (task = first + job->stretches[stretch].taken++) < end; done++) {
			char *scratch = thread_scratch(job->scratch_bytes);
			if (scratch && done == 0) *(int64_t *)scratch = 0;
			if (scratch) job->run(job->call, job->plan, task, scratch);
			else job->out_of_memory = 1;
		}
	}
	job->done += done;
}

static void release(struct job *job) {
	if (--job->holders == 0) free(job);
}

static void help(void *job) {
	work(job);
	release(job);
}

static int failed(const struct frame *frame, void *error) {
	if (error) frame->api->drop_error(&(struct drop_error){sizeof(struct drop_error), NULL, error});
	return error != NULL;
}

// The caller works too, and waits only for tasks that are running, so a busy pool cannot deadlock it.
void run_tasks(struct call *call, task_function *run, const void *plan, int64_t count, size_t scratch_bytes) {
	const struct frame *frame = call->frame;
	int64_t workers = call->threads < count ? call->threads : count;
	struct job *job = calloc(1, sizeof *job + workers * sizeof *job->stretches);
	if (!job) {
		call->out_of_memory = 1;
		return;
	}
	*job = (struct job){call, run, plan, count, scratch_bytes, workers, .holders = 1};
	for (int64_t helper = 1; helper < workers; helper++) {
		job->holders++;
		if (failed(frame, frame->api->schedule(&(struct schedule){sizeof(struct schedule), NULL, frame->context, help, job}))) job->holders--;
	}
	work(job);
	while (job->done < count) sched_yield();
	call->out_of_memory |= job->out_of_memory;
	release(job);
}

#if HAS_KERNELS
extern kernel_function *const avx512_bf16[KERNELS], *const avx512_f32[KERNELS], *const avx2_bf16[KERNELS], *const avx2_f32[KERNELS];
static kernel_function *const *const variants[VARIANTS] = {avx512_bf16, avx512_f32, avx2_bf16, avx2_f32};
#else
static kernel_function *const *const variants[VARIANTS];
#endif

static atomic_int teams;

void add_teams(int count) { teams += count; }

// The one attribute is a list of numbers: the variant, the kernel, whether to use int16, and the kernel's settings.
static void *handle(struct frame *frame) {
	enum { METADATA = 1, RESOURCE_EXHAUSTED = 8 };
	if (frame->extension && frame->extension->type == METADATA) {
		struct metadata *metadata = ((struct metadata_request *)frame->extension)->metadata;
		metadata->version = (struct version){sizeof(struct version), NULL, 0, 1};
		metadata->traits = 0;
		return NULL;
	}
	const double *numbers = frame->attributes.values[0]->values;
	struct call call = {frame->in.arrays, frame->out.arrays, frame->in.count, frame->out.count, numbers + 3, numbers[2], .frame = frame};
	if (failed(frame, frame->api->count_threads(&(struct count_threads){sizeof(struct count_threads), NULL, frame->context, &call.threads}))) call.threads = 1;
	int sharers = teams;
	if (sharers > 1) call.threads = (call.threads + sharers - 1) / sharers;
	variants[(int)numbers[0]][(int)numbers[1]](&call);
	if (!call.out_of_memory) return NULL;
	return frame->api->new_error(&(struct new_error){sizeof(struct new_error), NULL, "a kernel ran out of memory", RESOURCE_EXHAUSTED});
}

struct registration { size_t size; const char *target; size_t target_length; void *handler; const char *platform; size_t platform_length; int traits; };
struct ffi_extension { struct extension base; void *unused[2]; void *(*add_handler)(struct registration *); };
struct plugin { size_t size; struct extension *extensions; };

const char *register_kernels(const char *path, const char *target) {
	enum { FFI = 5 };
	if (!HAS_KERNELS) return "this build has no kernels for the processor";
	void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	struct plugin *(*get_plugin)(void) = library ? (struct plugin * (*)(void)) dlsym(library, "GetPjrtApi") : NULL;
	if (!get_plugin) return "the plugin is not loaded";
	for (struct extension *extension = get_plugin()->extensions; extension; extension = extension->next) {
		if (extension->type != FFI || extension->size < sizeof(struct ffi_extension)) continue;
		struct registration registration = {offsetof(struct registration, traits) + sizeof(int), target, strlen(target), (void *)handle, "Host", 4, 0};
		return ((struct ffi_extension *)extension)->add_handler(&registration) ? "the plugin refused the kernels" : NULL;
	}
	return "the plugin has no FFI extension";
}
