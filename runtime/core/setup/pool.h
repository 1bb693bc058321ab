/* Allocations that are freed together, so that a setup's many small strings need no owner each. */
#pragma once

#include "base/array.h"

/* Zero is an empty pool. */
typedef struct {
    ARRAY(void *) blocks;
    bool exhausted; /* an allocation has failed, so whatever was built from the pool is void */
} pool_t;

/* Zeroed memory, or NULL. */
void *pool_allocate(pool_t *pool, size_t bytes);

/* Never NULL: without memory it gives "", and the caller checks `exhausted` once, at its end. */
const char *pool_print(pool_t *pool, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `list`, `separator` and `item`; only the item if the list is empty. */
const char *pool_join(pool_t *pool, const char *list, const char *separator, const char *item);

void pool_free(pool_t *pool);
