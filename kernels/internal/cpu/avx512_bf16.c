#define VARIANT avx512_bf16
#define BITS 512
#define BF16 1
#include "variant.h"
