/* A team's recently lowered programs, bounded in number and in bytes. */
#pragma once

#include "team/arguments.h"

enum { CACHE_SET_BITS = 6, CACHE_SETS = 1 << CACHE_SET_BITS, CACHE_WAYS = 4 };

/* All of a call's arguments but its pointers. */
typedef struct {
    uint64_t shape; /* collective, datatype, op, memory type and root; see also cache.c */
    uint64_t count; /* of a v form: a hash of its arrays */
} cache_key_t;

/* Only arguments that have passed their checks make an entry. */
typedef struct {
    cache_key_t key; /* all 0: empty */
    footprint_t footprint;
    prepared_t *prepared[2]; /* by buffers_t; NULL until it is needed */
} cache_entry_t;

enum { CACHE_FIELD_LIMIT = 32 };

/* The first four are below CACHE_FIELD_LIMIT. */
static inline cache_key_t cache_key(unsigned collective, unsigned dtype, unsigned op,
                                    unsigned memory, int root, uint64_t count)
{
    return (cache_key_t){1U << 20 | collective | dtype << 5 | op << 10 | memory << 15 |
                             (uint64_t)(uint32_t)root << 32,
                         count};
}

/* Zero is an empty cache. Within a set, the newest entry comes first. */
typedef struct {
    cache_entry_t entries[CACHE_SETS][CACHE_WAYS];
    size_t bytes;
} cache_t;

static inline cache_entry_t *cache_set(cache_t *cache, cache_key_t key)
{
    return cache
        ->entries[(key.shape ^ key.count << 21) * 0x9e3779b97f4a7c15U >> (64 - CACHE_SET_BITS)];
}

static inline cache_entry_t *cache_find(cache_t *cache, cache_key_t key)
{
    cache_entry_t *set = cache_set(cache, key);

    for (int way = 0; way < CACHE_WAYS; way++)
        if (__builtin_expect(set[way].key.shape == key.shape && set[way].key.count == key.count, 1))
            return &set[way];
    return NULL;
}

/* The entry for a call of a team of `ranks`, which may be new. */
cache_entry_t *cache_entry_for(cache_t *cache, const arguments_t *arguments,
                               program_memory_t memory, int ranks);

/* Takes over one hold on the program. If it is too much, other entries go. */
void cache_fill(cache_t *cache, cache_entry_t *entry, bool in_place, prepared_t *prepared);

void cache_clear(cache_t *cache);
