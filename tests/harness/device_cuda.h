/* CUDA's driver API for tests, on whichever driver cuda_vendor loads. */
#pragma once

#include "devices.h"

#include <cuda.h>

#define CUDA_SYMBOL(symbol) ((__typeof__(symbol) *)find_cuda_symbol(#symbol))

/* EXPECT_CUDA(cuMemAlloc, &address, 64) */
#define EXPECT_CUDA(name, ...)                                                                     \
    expect_equal_at(__FILE__, __LINE__, #name, CUDA_SYMBOL(name)(__VA_ARGS__), CUDA_SUCCESS)

void *find_cuda_symbol(const char *symbol);
