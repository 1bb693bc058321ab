/* Allocations that are freed together, so that a setup's many small strings need no owner each. */
#pragma once

#include "base/array.h"

/* Zero is an empty arena. */
typedef struct {
    ARRAY(void *) blocks;
    bool exhausted; /* an allocation has failed, so whatever was built from the arena is void */
} arena_t;

/* Zeroed memory, or NULL. */
void *arena_allocate(arena_t *arena, size_t bytes);

/* Never NULL: without memory it gives "", and the caller checks `exhausted` once, at its end. */
const char *arena_print(arena_t *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* `list`, `separator` and `item`; only the item if the list is empty. */
const char *arena_join(arena_t *arena, const char *list, const char *separator, const char *item);

void arena_free(arena_t *arena);
