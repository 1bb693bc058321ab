/* Fills and empties the cache. A program that a request holds outlives its entry. */
#include "core/call/cache.h"

#define MOST_BYTES ((size_t)16 << 20)

static size_t weight_of(const cache_entry_t *entry)
{
    const program_t *program = &entry->prepared->program;

    return program->ops.capacity * sizeof(op_t) + program->inputs.capacity * sizeof(place_t) +
           program->readers.capacity * sizeof(int) +
           (entry->arrays ? 4 * (size_t)program->ranks * sizeof(size_t) : 0);
}

static void evict(cache_t *cache, cache_entry_t *entry)
{
    if (!entry->prepared)
        return;
    cache->bytes -= weight_of(entry);
    prepared_release(entry->prepared);
    free(entry->arrays);
    *entry = (cache_entry_t){0};
}

void cache_insert(cache_t *cache, cache_entry_t entry)
{
    cache_entry_t *set = cache_set(cache, entry.key);

    if (cache->bytes + weight_of(&entry) > MOST_BYTES)
        cache_clear(cache);
    evict(cache, &set[CACHE_WAYS - 1]);
    memmove(set + 1, set, (CACHE_WAYS - 1) * sizeof *set);
    set[0] = entry;
    cache->bytes += weight_of(&entry);
}

void cache_clear(cache_t *cache)
{
    for (int set = 0; set < CACHE_SETS; set++)
        for (int way = 0; way < CACHE_WAYS; way++)
            evict(cache, &cache->entries[set][way]);
}
