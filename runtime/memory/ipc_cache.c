/* Keeps the handle cache within its bounds, and free of mappings whose memory has been freed. */
#include "memory/ipc_cache.h"

#include <stdlib.h>

#include "base/report.h"

#define FOR_EACH_ENTRY(entry, cache)                                                               \
    for (ipc_mapping_t *entry = TAILQ_FIRST(&(cache)->entries), *following;                        \
         entry && (following = TAILQ_NEXT(entry, link), true); entry = following)

void ipc_cache_init(ipc_cache_t *cache, size_t most_entries, size_t most_bytes)
{
    *cache = (ipc_cache_t){.most_entries = most_entries, .most_bytes = most_bytes};
    TAILQ_INIT(&cache->entries);
}

static void drop(ipc_cache_t *cache, ipc_mapping_t *entry)
{
    if (entry->mapping) {
        entry->mc->unimport_memory(entry->context, entry->mapping, entry->key.bytes);
        cache->statistics.bytes -= entry->key.bytes;
    }
    cache->statistics.entries--;
    TAILQ_REMOVE(&cache->entries, entry, link);
    free(entry);
}

static void invalidate(ipc_cache_t *cache, ipc_mapping_t *entry)
{
    cache->statistics.invalidations += !entry->stale;
    entry->stale = true;
    if (entry->call == cache->call)
        cache->has_stale = true;
    else
        drop(cache, entry);
}

/* Pinned entries all come before the others. */
static void evict(ipc_cache_t *cache, size_t entries, size_t bytes)
{
    tutti_ipc_statistics_t *now = &cache->statistics;

    for (ipc_mapping_t *oldest = TAILQ_LAST(&cache->entries, ipc_mapping_list), *newer;
         oldest && oldest->call != cache->call &&
         (now->entries + entries > cache->most_entries || now->bytes + bytes > cache->most_bytes);
         oldest = newer) {
        newer = TAILQ_PREV(oldest, ipc_mapping_list, link);
        now->evictions++;
        drop(cache, oldest);
    }
}

static bool same_owner(const ipc_key_t *a, const ipc_key_t *b)
{
    return a->peer == b->peer && a->memory == b->memory;
}

static bool same_allocation(const ipc_key_t *a, const ipc_key_t *b)
{
    return a->id == b->id && a->base == b->base && same_owner(a, b);
}

ipc_mapping_t *ipc_cache_find(ipc_cache_t *cache, const ipc_key_t *key, const void *context)
{
    FOR_EACH_ENTRY (entry, cache) {
        if (same_allocation(&entry->key, key) && entry->context == context) {
            TAILQ_REMOVE(&cache->entries, entry, link);
            TAILQ_INSERT_HEAD(&cache->entries, entry, link);
            entry->call = cache->call;
            return entry;
        }
    }
    return NULL;
}

tutti_status_t ipc_cache_add(ipc_cache_t *cache, const ipc_key_t *key, const tutti_mc_t *mc,
                             void *context, const tutti_ipc_handle_t *handle)
{
    /* A driver may refuse to map an address whose old allocation is still mapped. */
    FOR_EACH_ENTRY (entry, cache) {
        const ipc_key_t *old = &entry->key;

        if (same_owner(old, key) && old->id != key->id && old->base < key->base + key->bytes &&
            key->base < old->base + old->bytes)
            invalidate(cache, entry);
    }
    evict(cache, 1, key->bytes);

    ipc_mapping_t *entry = malloc(sizeof *entry);
    if (!entry)
        return out_of_memory();

    void *mapping = NULL;
    tutti_status_t status =
        handle ? mc->import_memory(context, handle, key->bytes, &mapping) : TUTTI_OK;
    if (status == TUTTI_ERR_UNSUPPORTED) {
        tutti_log(TUTTI_LOG_INFO, "rank %d's memory will come by way of the host: %s", key->peer,
                  tutti_last_error());
        mapping = NULL;
    } else if (status != TUTTI_OK) {
        free(entry);
        return status;
    }
    *entry = (ipc_mapping_t){*key, mc, context, mapping, .call = cache->call};
    TAILQ_INSERT_HEAD(&cache->entries, entry, link);
    cache->statistics.entries++;
    cache->statistics.bytes += mapping ? key->bytes : 0;
    return TUTTI_OK;
}

void ipc_cache_forget(ipc_cache_t *cache, const ipc_key_t *key)
{
    FOR_EACH_ENTRY (entry, cache)
        if (same_allocation(&entry->key, key))
            invalidate(cache, entry);
}

void ipc_cache_unpin(ipc_cache_t *cache)
{
    cache->call++;
    if (cache->has_stale) {
        FOR_EACH_ENTRY (entry, cache)
            if (entry->stale)
                drop(cache, entry);
    }
    cache->has_stale = false;
    evict(cache, 0, 0);
}

void ipc_cache_clear(ipc_cache_t *cache, const void *context, bool abandoned)
{
    FOR_EACH_ENTRY (entry, cache) {
        if (entry->context != context)
            continue;
        if (abandoned)
            entry->mapping = NULL;
        drop(cache, entry);
    }
}
