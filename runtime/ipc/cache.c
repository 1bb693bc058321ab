/* Keeps the handle cache within its bounds, and free of mappings whose memory has been freed. The
 * static functions need the process's lock. */
#include "ipc/cache.h"

#include <stdatomic.h>

#include "base/report.h"

typedef struct ipc_mapping {
    ipc_key_t key;
    ipc_mapper_t mapper; /* that will unmap it */
    char *mapping;       /* NULL: it is out of reach, and not worth asking for again */
    int pins;
    bool stale;     /* it goes with its last pin */
    bool abandoned; /* a stuck queue may yet read it */
    bool orphaned;  /* its mapper has left, so the last to use it unmaps it */
    bool dropped;   /* it stays in the list until it has been unmapped */
    struct ipc_mapping *next_dropped;
    tutti_device_t device; /* the mapper's */
    TAILQ_ENTRY(ipc_mapping) link;
} ipc_mapping_t;

#define FOR_EACH_ENTRY(entry, process)                                                             \
    for (ipc_mapping_t *entry = TAILQ_FIRST(&(process)->mappings); entry;                          \
         entry = TAILQ_NEXT(entry, link))

/* Drivers refuse for many reasons, such as a device that the other process cannot see. If the
 * device itself has failed, the staging will. */
tutti_status_t ipc_settle_for_staging(const tutti_mc_t *mc, tutti_status_t status, int rank)
{
    static atomic_bool warned;
    bool expected = status == TUTTI_ERR_UNSUPPORTED;

    if (!expected && mc->memory == TUTTI_MEMORY_HOST)
        return status;
    tutti_log(expected || atomic_exchange(&warned, true) ? TUTTI_LOG_INFO : TUTTI_LOG_WARN,
              "rank %d's memory will go by way of the host: %s", rank, tutti_last_error());
    return TUTTI_OK;
}

/* ---- Dropping ---- */

static void drop(ipc_cache_t *cache, ipc_mapping_t *entry)
{
    cache->process->bytes -= entry->mapping ? entry->key.bytes : 0;
    cache->process->entries--;
    entry->dropped = true;
    entry->next_dropped = cache->dropped;
    cache->dropped = entry;
}

static void unlock(ipc_cache_t *cache)
{
    ipc_process_t *process = cache->process;

    for (ipc_mapping_t *entry; (entry = cache->dropped); free(entry)) {
        const ipc_mapper_t *mapper = &entry->mapper;

        cache->dropped = entry->next_dropped;
        pthread_mutex_unlock(&process->lock);
        if (entry->mapping && !entry->abandoned)
            mapper->mc->unimport_memory(mapper->context, entry->mapping, entry->key.bytes);
        pthread_mutex_lock(&process->lock);
        TAILQ_REMOVE(&process->mappings, entry, link);
        pthread_cond_broadcast(&process->unmapped);
    }
    pthread_mutex_unlock(&process->lock);
}

static void retire(ipc_cache_t *cache, ipc_mapping_t *entry)
{
    entry->stale = true;
    if (entry->pins == 0)
        drop(cache, entry);
}

static void invalidate(ipc_cache_t *cache, ipc_mapping_t *entry)
{
    if (entry->dropped)
        return;
    cache->counts.invalidations += !entry->stale;
    retire(cache, entry);
}

static void evict(ipc_cache_t *cache, size_t entries, size_t bytes)
{
    ipc_process_t *process = cache->process;

    for (ipc_mapping_t *oldest = TAILQ_LAST(&process->mappings, ipc_mapping_list);
         oldest && (process->entries + entries > cache->most_entries ||
                    process->bytes + bytes > cache->most_bytes);
         oldest = TAILQ_PREV(oldest, ipc_mapping_list, link)) {
        if (oldest->pins == 0 && !oldest->dropped) {
            cache->counts.evictions++;
            drop(cache, oldest);
        }
    }
}

static void release(ipc_cache_t *cache, const ipc_pin_t *pin)
{
    ipc_mapping_t *entry = pin->entry;

    if (--entry->pins > 0 || !entry->stale)
        return;
    if (entry->orphaned)
        entry->mapper = pin->mapper;
    drop(cache, entry);
}

/* ---- Finding and adding ---- */

static bool same_owner(const ipc_key_t *a, const ipc_key_t *b)
{
    return a->process == b->process && a->memory == b->memory;
}

static bool same_allocation(const ipc_key_t *a, const ipc_key_t *b)
{
    return a->id == b->id && a->base == b->base && same_owner(a, b);
}

static ipc_mapping_t *look_up(const ipc_process_t *process, const ipc_key_t *key,
                              ipc_mapper_t mapper)
{
    FOR_EACH_ENTRY (entry, process)
        if (same_allocation(&entry->key, key) && !entry->dropped && entry->mapper.mc == mapper.mc &&
            entry->device.context == mapper.device->context &&
            entry->device.ordinal == mapper.device->ordinal)
            return entry;
    return NULL;
}

/* There is room for one more. */
static void pin(ipc_cache_t *cache, ipc_mapping_t *entry, ipc_mapper_t mapper)
{
    TAILQ_REMOVE(&cache->process->mappings, entry, link);
    TAILQ_INSERT_HEAD(&cache->process->mappings, entry, link);
    for (size_t i = cache->pins.count; i-- > 0;)
        if (cache->pins.items[i].entry == entry)
            return;
    cache->pins.items[cache->pins.count++] = (ipc_pin_t){entry, mapper};
    entry->pins++;
}

/* A driver may refuse to map an address whose old allocation is still mapped. False: one is. */
static bool invalidate_overlaps(ipc_cache_t *cache, const ipc_key_t *key)
{
    bool is_clear = true;

    FOR_EACH_ENTRY (entry, cache->process) {
        const ipc_key_t *old = &entry->key;

        is_clear &= !(entry->dropped && same_allocation(old, key));
        if (same_owner(old, key) && old->id != key->id && old->base < key->base + key->bytes &&
            key->base < old->base + old->bytes) {
            is_clear &= entry->pins == 0 && !entry->dropped;
            invalidate(cache, entry);
        }
    }
    return is_clear;
}

tutti_status_t ipc_cache_find(ipc_cache_t *cache, const ipc_key_t *key, ipc_mapper_t mapper,
                              char **mapping)
{
    if (!array_reserve(&cache->pins, cache->pins.count + 1))
        return out_of_memory();
    pthread_mutex_lock(&cache->process->lock);

    ipc_mapping_t *entry = look_up(cache->process, key, mapper);
    if (entry) {
        pin(cache, entry, mapper);
        *mapping = entry->mapping;
    }
    unlock(cache);
    return entry ? TUTTI_OK : TUTTI_IN_PROGRESS;
}

/* Another team may map it meanwhile. This one's mapping then serves only the call. */
tutti_status_t ipc_cache_add(ipc_cache_t *cache, const ipc_key_t *key, int peer,
                             ipc_mapper_t mapper, const tutti_ipc_handle_t *handle)
{
    ipc_process_t *process = cache->process;
    ipc_mapping_t *entry =
        array_reserve(&cache->pins, cache->pins.count + 1) ? malloc(sizeof *entry) : NULL;
    void *mapping = NULL;

    if (!entry)
        return out_of_memory();
    pthread_mutex_lock(&process->lock);

    bool is_clear = invalidate_overlaps(cache, key);
    evict(cache, 1, key->bytes);
    unlock(cache);

    tutti_status_t status =
        handle ? mapper.mc->import_memory(mapper.context, handle, key->bytes, &mapping) : TUTTI_OK;
    if (status != TUTTI_OK) {
        mapping = NULL;
        status = ipc_settle_for_staging(mapper.mc, status, peer);
    }
    if (status != TUTTI_OK) {
        free(entry);
        return status;
    }
    pthread_mutex_lock(&process->lock);
    *entry = (ipc_mapping_t){*key, mapper, mapping,
                             .stale = (!mapping && !is_clear) || look_up(process, key, mapper),
                             .device = *mapper.device};
    TAILQ_INSERT_HEAD(&process->mappings, entry, link);
    process->entries++;
    process->bytes += mapping ? key->bytes : 0;
    pin(cache, entry, mapper);
    unlock(cache);
    return TUTTI_OK;
}

/* ---- The ends of allocations, calls and contexts ---- */

void ipc_cache_forget(ipc_cache_t *cache, const ipc_key_t *key)
{
    pthread_mutex_lock(&cache->process->lock);
    FOR_EACH_ENTRY (entry, cache->process)
        if (same_allocation(&entry->key, key))
            invalidate(cache, entry);
    unlock(cache);
}

void ipc_cache_unpin(ipc_cache_t *cache)
{
    if (cache->pins.count == 0)
        return;
    pthread_mutex_lock(&cache->process->lock);
    while (cache->pins.count > 0)
        release(cache, &cache->pins.items[--cache->pins.count]);
    evict(cache, 0, 0);
    unlock(cache);
}

static bool is_unmapping(const ipc_process_t *process, const tutti_device_t *device)
{
    FOR_EACH_ENTRY (entry, process)
        if (entry->dropped && entry->mapper.device == device)
            return true;
    return false;
}

void ipc_cache_leave(ipc_cache_t *cache, const tutti_device_t *device, bool abandoned)
{
    pthread_mutex_lock(&cache->process->lock);
    for (size_t i = cache->pins.count; i-- > 0;) {
        ipc_pin_t *left = &cache->pins.items[i];

        if (left->mapper.device != device)
            continue;
        left->entry->abandoned |= abandoned;
        release(cache, left);
        *left = cache->pins.items[--cache->pins.count];
    }
    FOR_EACH_ENTRY (entry, cache->process) {
        if (entry->mapper.device == device && !entry->orphaned && !entry->dropped) {
            entry->abandoned |= abandoned;
            entry->orphaned = true;
            retire(cache, entry);
        }
    }
    unlock(cache);

    /* Another team may be unmapping with this context. */
    pthread_mutex_lock(&cache->process->lock);
    while (is_unmapping(cache->process, device))
        pthread_cond_wait(&cache->process->unmapped, &cache->process->lock);
    unlock(cache);
}

tutti_ipc_statistics_t ipc_cache_statistics(ipc_cache_t *cache)
{
    tutti_ipc_statistics_t statistics = cache->counts;

    pthread_mutex_lock(&cache->process->lock);
    statistics.entries = cache->process->entries;
    statistics.bytes = cache->process->bytes;
    unlock(cache);
    return statistics;
}
