/* Fills and empties the cache. A program that a request holds outlives its entry. */
#include "team/cache.h"

#define MOST_BYTES ((size_t)16 << 20)

/* A v form's arrays are no larger than its program. */
static size_t program_weight(const program_t *program)
{
    return program->ops.capacity * sizeof(op_t) + program->inputs.capacity * sizeof(place_t) +
           program->readers.capacity * sizeof(int);
}

static size_t weight_of(const prepared_t *prepared)
{
    return program_weight(&prepared->program) + program_weight(&prepared->zero_copy);
}

static void evict(cache_t *cache, cache_entry_t *entry)
{
    for (size_t i = 0; i < COUNT_OF(entry->prepared); i++) {
        if (entry->prepared[i]) {
            cache->bytes -= weight_of(entry->prepared[i]);
            prepared_release(entry->prepared[i]);
        }
    }
    free(entry->arrays);
    *entry = (cache_entry_t){0};
}

static void evict_all_but(cache_t *cache, const cache_entry_t *kept)
{
    for (int set = 0; set < CACHE_SETS; set++)
        for (int way = 0; way < CACHE_WAYS; way++)
            if (&cache->entries[set][way] != kept)
                evict(cache, &cache->entries[set][way]);
}

cache_entry_t *cache_add(cache_t *cache, cache_key_t key)
{
    cache_entry_t *set = cache_set(cache, key);

    evict(cache, &set[CACHE_WAYS - 1]);
    memmove(set + 1, set, (CACHE_WAYS - 1) * sizeof *set);
    *set = (cache_entry_t){.key = key};
    return set;
}

void cache_fill(cache_t *cache, cache_entry_t *entry, bool in_place, prepared_t *prepared)
{
    entry->prepared[in_place] = prepared;
    cache->bytes += weight_of(prepared);
    if (cache->bytes > MOST_BYTES)
        evict_all_but(cache, entry);
}

void cache_clear(cache_t *cache)
{
    evict_all_but(cache, NULL);
}
