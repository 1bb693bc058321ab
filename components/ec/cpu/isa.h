/* The kernels of each instruction set. */
#pragma once

#include "../reductions.h"

#include <tutti/ec.h>

typedef tutti_kernel_fn kernel_table_t[DTYPE_LIMIT][OP_LIMIT];

extern const kernel_table_t baseline_kernels;
#ifdef __x86_64__
extern const kernel_table_t avx2_kernels, avx512_kernels;
#endif
