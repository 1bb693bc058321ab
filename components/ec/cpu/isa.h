/* The kernels of each instruction set. */
#pragma once

#include "../reductions.h"

#include <tutti/ec.h>

typedef struct {
    tutti_kernel_fn folds[DTYPE_LIMIT][OP_LIMIT];
    void (*fold_compressed)(const tutti_compressed_fold_t *fold);
} kernel_table_t;

extern const kernel_table_t baseline_kernels;
#ifdef __x86_64__
extern const kernel_table_t avx2_kernels, avx512_kernels;
void avx2_fold_compressed(const tutti_compressed_fold_t *fold);
#endif
