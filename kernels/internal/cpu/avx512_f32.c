#define VARIANT avx512_f32
#define BITS 512
#define BF16 0
#include "variant.h"
