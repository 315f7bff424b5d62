#define VARIANT avx2_f32
#define BITS 256
#define BF16 0
#include "variant.h"
