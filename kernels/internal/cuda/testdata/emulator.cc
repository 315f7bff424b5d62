// Runs one kernel: emulator NAME GRID_X GRID_Y GRID_Z THREADS FILE...
// Each file is one of its parameters, which it may read and write.
#include "emulator.h"

#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <utility>

#define WIDTH 64
namespace tree_64 {
#include "../tree_attention.cu"
}
namespace decode_64 {
#include "../decode_attention.cu"
}
#undef WIDTH
#define WIDTH 128
namespace tree_128 {
#include "../tree_attention.cu"
}
namespace decode_128 {
#include "../decode_attention.cu"
}
#undef WIDTH
#define WIDTH 256
namespace tree_256 {
#include "../tree_attention.cu"
}
namespace decode_256 {
#include "../decode_attention.cu"
}
namespace vocabulary {
#include "../vocabulary.cu"
}

typedef std::vector<void *> Arrays;

template <class... Parameters, size_t... I> void call(void (*kernel)(Parameters...), const Arrays &arrays, std::index_sequence<I...>) {
	if (arrays.size() != sizeof...(Parameters)) emulator::fail("the kernel takes another number of arrays");
	kernel((Parameters)arrays[I]...);
}

template <class... Parameters> std::function<void(const Arrays &)> entry(unsigned threads, void (*kernel)(Parameters...)) {
	return [=](const Arrays &arrays) {
		if (threads != emulator::threads.size()) emulator::fail("the kernel is written for another number of threads");
		call(kernel, arrays, std::index_sequence_for<Parameters...>());
	};
}

int main(int count, char **arguments) {
#define ENTRY(space, kernel, suffix) {#kernel suffix, entry(space::THREADS, space::kernel)}
#define ATTENTION(width) \
	ENTRY(tree_##width, tree_attention, "_" #width), ENTRY(tree_##width, tree_attention_queries, "_" #width), \
	ENTRY(tree_##width, tree_attention_keys, "_" #width), ENTRY(decode_##width, decode_attention, "_" #width)
	const std::map<std::string, std::function<void(const Arrays &)>> kernels = {ATTENTION(64), ATTENTION(128), ATTENTION(256),
		ENTRY(vocabulary, log_probs, ""), ENTRY(vocabulary, logit_gradients, ""), ENTRY(vocabulary, sample, "")};

	// Each array is an allocation of its exact size, so that any access past it is caught.
	Arrays arrays;
	std::vector<size_t> sizes;
	for (int i = 6; i < count; i++) {
		std::ifstream file(arguments[i], std::ios::binary);
		std::string bytes(std::istreambuf_iterator<char>(file), {});
		arrays.push_back(memcpy(malloc(bytes.size()), bytes.data(), bytes.size()));
		sizes.push_back(bytes.size());
	}
	auto number = [&](int i) { return (unsigned)atoi(arguments[i]); };
	auto &kernel = kernels.at(arguments[1]);
	emulator::launch({number(2), number(3), number(4)}, number(5), [&] { kernel(arrays); });
	for (size_t i = 0; i < arrays.size(); i++) std::ofstream(arguments[6 + i], std::ios::binary).write((char *)arrays[i], sizes[i]);
	_Exit(0); // the fibers never end
}
