/* Fills and empties the cache. A program that a request holds outlives its entry. */
#include "team/cache.h"

#include "base/hash.h"

#define MOST_BYTES ((size_t)16 << 20)

/* The bits of a key's shape that cache_key leaves free: ten for the memory, and one more. */
enum { KEY_MEMORY_SHIFT = 21 };
#define KEY_IS_HASHED (UINT64_C(1) << (KEY_MEMORY_SHIFT + 10))

/* A v form's arrays are no larger than its program. */
static size_t program_weight(const program_t *program)
{
    return program->ops.capacity * sizeof(op_t) + program->inputs.capacity * sizeof(location_t) +
           program->readers.capacity * sizeof(int);
}

static size_t weight_of(const prepared_t *prepared)
{
    return program_weight(&prepared->program) + program_weight(&prepared->by_reference);
}

static void evict(cache_t *cache, cache_entry_t *entry)
{
    for (size_t i = 0; i < COUNT_OF(entry->prepared); i++) {
        if (entry->prepared[i]) {
            cache->bytes -= weight_of(entry->prepared[i]);
            prepared_release(entry->prepared[i]);
        }
    }
    *entry = (cache_entry_t){0};
}

static void evict_all_but(cache_t *cache, const cache_entry_t *kept)
{
    for (int set = 0; set < CACHE_SETS; set++)
        for (int way = 0; way < CACHE_WAYS; way++)
            if (&cache->entries[set][way] != kept)
                evict(cache, &cache->entries[set][way]);
}

/* A call on a device's memory has other programs. The routes that reach it follow from its type. */
static cache_key_t key_for(const arguments_t *arguments, program_memory_t memory, int ranks)
{
    const summary_t *summary = &arguments->summary;
    cache_key_t key = cache_key(summary->collective, summary->dtype, summary->op, summary->memory,
                                summary->root, summary->count);

    key.shape |= (memory.type | memory.queued << 5 | memory.on_device << 6 | memory.mappable << 8)
                 << KEY_MEMORY_SHIFT;
    if (arguments->user_op) {
        key.shape |= KEY_IS_HASHED;
        key.count = hash_mix(key.count, arguments->user_op->handle);
    }
    for (int i = 0; i < ARGUMENT_ARRAYS; i++) {
        const size_t *array = arguments_array(arguments, i);

        key.shape |= array ? KEY_IS_HASHED : 0;
        for (int rank = 0; array && rank < ranks; rank++)
            key.count = hash_mix(key.count, array[rank]);
    }
    return key;
}

/* The key has only a hash of the arrays and of a user's op. */
static bool is_same_call(const cache_entry_t *entry, const arguments_t *arguments, int ranks)
{
    const prepared_t *prepared = entry->prepared[0] ?: entry->prepared[1];

    for (int i = 0; prepared && i < ARGUMENT_ARRAYS; i++) {
        const size_t *given = arguments_array(arguments, i),
                     *kept = prepared_array(prepared, i, ranks);

        if (given && kept ? memcmp(given, kept, (size_t)ranks * sizeof *kept) != 0 : given != kept)
            return false;
    }
    return prepared && prepared->user_fold.op == arguments->user_op &&
           prepared->summary.count == arguments->summary.count;
}

/* A new entry comes before any other of its key. */
cache_entry_t *cache_entry_for(cache_t *cache, const arguments_t *arguments,
                               program_memory_t memory, int ranks)
{
    cache_key_t key = key_for(arguments, memory, ranks);
    cache_entry_t *set = cache_set(cache, key), *entry = cache_find(cache, key);

    if (entry && is_same_call(entry, arguments, ranks))
        return entry;
    evict(cache, &set[CACHE_WAYS - 1]);
    memmove(set + 1, set, (CACHE_WAYS - 1) * sizeof *set);
    *set = (cache_entry_t){.key = key, .footprint = arguments->footprint};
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
