#include <stddef.h>
#include <stdint.h>

// No StableHLO text starts so.
#define SERIALIZED_MARK "!serialized\n"

typedef struct {
	const char *bytes;
	size_t size;
	void *owner; // NULL if there are no bytes
	void (*release)(void *owner);
} Serialized;

typedef enum { CPU, GPU, KINDS } Kind;

void *shim_wrap(Kind kind, void *plugin_table);
Serialized shim_serialize(Kind kind, void *loaded_executable);
void shim_release(Serialized serialized);
int64_t shim_peak_bytes(void *device);
