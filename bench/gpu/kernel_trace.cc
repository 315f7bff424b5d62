// Writes the start, the end and the name of every kernel that a process runs to the file $KERNEL_TRACE.
// The driver loads it into any program that has CUDA_INJECTION64_PATH set to it.
#include <cupti.h>

#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <thread>

static FILE *trace;

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
	*size = 4 << 20;
	*buffer = static_cast<uint8_t *>(malloc(*size));
	*most_records = 0;
}

static void CUPTIAPI write_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
	CUpti_Activity *record = nullptr;
	while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
		if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
			auto *kernel = reinterpret_cast<CUpti_ActivityKernel9 *>(record);
			fprintf(trace, "%" PRIu64 " %" PRIu64 " %.70s/%dx%d\n", kernel->start, kernel->end, kernel->name, kernel->gridX, kernel->gridY);
		} else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
			auto *copy = reinterpret_cast<CUpti_ActivityMemcpy5 *>(record);
			fprintf(trace, "%" PRIu64 " %" PRIu64 " memcpy_kind_%d\n", copy->start, copy->end, copy->copyKind);
		}
	}
	fflush(trace);
	free(buffer);
}

extern "C" int InitializeInjection() {
	trace = fopen(getenv("KERNEL_TRACE"), "w");
	cuptiActivityRegisterCallbacks(give_buffer, write_buffer);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
	// A Go program runs no exit handlers, so the records are flushed as they come.
	std::thread([] {
		for (;;) {
			std::this_thread::sleep_for(std::chrono::milliseconds(200));
			cuptiActivityFlushAll(0);
		}
	}).detach();
	return 1;
}
