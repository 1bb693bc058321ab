/* Buffers for messages that have no receive yet, kept for reuse. Zero is an empty pool. */
#pragma once

#include <stddef.h>

enum { SIZE_CLASSES = 24 };

typedef struct {
    void *idle[SIZE_CLASSES];
    size_t idle_bytes;
} buffer_pool_t;

void *buffer_take(buffer_pool_t *pool, size_t bytes); /* NULL: out of memory */
void buffer_return(buffer_pool_t *pool, void *memory, size_t bytes);
void buffer_pool_free(buffer_pool_t *pool);
