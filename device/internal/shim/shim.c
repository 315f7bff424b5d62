// The structs here mirror those of XLA's pjrt_c_api.h, whose fields and functions are only ever appended to.
#include "shim.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define HEADER size_t struct_size; void *extension

// Every function takes a struct of arguments and results, and returns an error or NULL.
typedef void *(*Function)(void *arguments);

typedef struct {
	HEADER;
	struct { HEADER; int major, minor; } version;
	Function functions[];
} Table;

enum {
	ERROR_DESTROY = 0,
	CLIENT_COMPILE = 20,
	CLIENT_BUFFER_FROM_HOST_BUFFER = 22,
	DEVICE_MEMORY_STATS = 34,
	EXECUTABLE_DESTROY = 40,
	EXECUTABLE_SERIALIZE = 49,
	LOADED_EXECUTABLE_GET_EXECUTABLE = 51,
	LOADED_EXECUTABLE_EXECUTE = 55,
	EXECUTABLE_DESERIALIZE_AND_LOAD = 56,
};

// The plugins' own tables, by their kind. A function in a table takes no context, so they are globals.
static const Table *plugins[KINDS];

static bool succeeds(const Table *plugin, int function, void *arguments) {
	void *error = plugin->functions[function](arguments);
	if (error) {
		struct { HEADER; void *error; } destroy = {sizeof destroy, .error = error};
		plugin->functions[ERROR_DESTROY](&destroy);
	}
	return !error;
}

// go-xla waits for the events that it asked for, unless it finds none.
static void *execute(void *arguments) {
	struct {
		HEADER;
		void *executable, *options, *argument_lists;
		size_t device_count, argument_count;
		void *output_lists, *complete_events;
	} *call = arguments;
	call->complete_events = NULL;
	return plugins[GPU]->functions[LOADED_EXECUTABLE_EXECUTE](call);
}

// A transfer queues behind the programs that are running, and go-xla waits until its array is free again.
// So the plugin is told to copy small arrays at once. Large ones still wait, which bounds its staging memory.
static void *upload(void *arguments) {
	enum { IMMUTABLE_ONLY_DURING_CALL = 0, MOST_ELEMENTS = 1 << 20 };
	struct {
		HEADER;
		void *client, *data;
		int type;
		const int64_t *dimensions;
		size_t rank;
		const int64_t *strides;
		size_t stride_count;
		int semantics;
	} *call = arguments;
	int64_t elements = 1;
	for (size_t axis = 0; axis < call->rank; axis++) elements *= call->dimensions[axis];
	if (elements <= MOST_ELEMENTS) call->semantics = IMMUTABLE_ONLY_DURING_CALL;
	return plugins[GPU]->functions[CLIENT_BUFFER_FROM_HOST_BUFFER](call);
}

static void *compile(const Table *plugin, void *arguments) {
	struct {
		HEADER;
		void *client;
		struct { HEADER; const char *code; size_t size; } *program;
		const char *options;
		size_t options_size;
		void *executable;
	} *call = arguments;
	const size_t mark = strlen(SERIALIZED_MARK);
	if (call->program->size < mark || memcmp(call->program->code, SERIALIZED_MARK, mark) != 0) {
		return plugin->functions[CLIENT_COMPILE](call);
	}
	struct {
		HEADER;
		void *client;
		const char *bytes;
		size_t size;
		void *executable;
		const char *options;
		size_t options_size;
		void *later_fields[4];
	} load = {sizeof load, .client = call->client, .bytes = call->program->code + mark, .size = call->program->size - mark};
	void *error = plugin->functions[EXECUTABLE_DESERIALIZE_AND_LOAD](&load);
	call->executable = load.executable;
	return error;
}

static void *compile_on_cpu(void *arguments) { return compile(plugins[CPU], arguments); }
static void *compile_on_gpu(void *arguments) { return compile(plugins[GPU], arguments); }

void *shim_wrap(Kind kind, void *plugin_table) {
	const Table *plugin = plugin_table;
	plugins[kind] = plugin;
	Table *wrapped = malloc(plugin->struct_size);
	memcpy(wrapped, plugin, plugin->struct_size);
	wrapped->functions[CLIENT_COMPILE] = kind == GPU ? compile_on_gpu : compile_on_cpu;
	if (kind == GPU) {
		wrapped->functions[LOADED_EXECUTABLE_EXECUTE] = execute;
		wrapped->functions[CLIENT_BUFFER_FROM_HOST_BUFFER] = upload;
	}
	return wrapped;
}

Serialized shim_serialize(Kind kind, void *loaded_executable) {
	const Table *plugin = plugins[kind];
	struct { HEADER; void *loaded, *executable; } get = {sizeof get, .loaded = loaded_executable};
	if (!succeeds(plugin, LOADED_EXECUTABLE_GET_EXECUTABLE, &get)) return (Serialized){0};
	struct { HEADER; void *executable; Serialized result; } serialize = {sizeof serialize, .executable = get.executable};
	if (!succeeds(plugin, EXECUTABLE_SERIALIZE, &serialize)) serialize.result = (Serialized){0};
	struct { HEADER; void *executable; } destroy = {sizeof destroy, .executable = get.executable};
	succeeds(plugin, EXECUTABLE_DESTROY, &destroy);
	return serialize.result;
}

void shim_release(Serialized serialized) { serialized.release(serialized.owner); }

int64_t shim_peak_bytes(void *device) {
	struct {
		HEADER;
		void *device;
		int64_t bytes_in_use, peak_bytes;
		bool peak_is_set;
		int64_t later_fields[32];
	} stats = {sizeof stats, .device = device};
	return succeeds(plugins[GPU], DEVICE_MEMORY_STATS, &stats) && stats.peak_is_set ? stats.peak_bytes : 0;
}
