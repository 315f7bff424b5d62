#define VARIANT avx2_bf16
#define BITS 256
#define BF16 1
#include "variant.h"
