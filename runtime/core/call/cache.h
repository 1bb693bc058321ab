/* A team's recently lowered programs, bounded in number and in bytes. */
#pragma once

#include "engine/request.h"

enum { CACHE_SETS = 64, CACHE_WAYS = 4 };

/* All that a program depends on. */
typedef struct {
    uint64_t shape; /* collective, datatype, op, memory type, in-place and root */
    uint64_t count; /* of a v form: a hash of its arrays */
} cache_key_t;

typedef struct {
    cache_key_t key;
    prepared_t *prepared; /* NULL: empty */
    size_t *arrays;       /* of a v form: a copy of its counts and offsets */
} cache_entry_t;

/* Zero is an empty cache. Within a set, the newest entry comes first. */
typedef struct {
    cache_entry_t entries[CACHE_SETS][CACHE_WAYS];
    size_t bytes;
} cache_t;

static inline cache_entry_t *cache_set(cache_t *cache, cache_key_t key)
{
    return cache
        ->entries[((key.shape ^ key.count << 20) * 0x9e3779b97f4a7c15U >> 32) * CACHE_SETS >> 32];
}

static inline const cache_entry_t *cache_find(cache_t *cache, cache_key_t key)
{
    const cache_entry_t *set = cache_set(cache, key);

    for (int way = 0; way < CACHE_WAYS; way++)
        if (set[way].key.shape == key.shape && set[way].key.count == key.count && set[way].prepared)
            return &set[way];
    return NULL;
}

/* Takes over one hold on the program, and the arrays. */
void cache_insert(cache_t *cache, cache_entry_t entry);
void cache_clear(cache_t *cache);
