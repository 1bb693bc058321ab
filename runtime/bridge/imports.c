/* Keeps the handle cache within its bounds, and free of mappings whose memory has been freed. */
#include "bridge/imports.h"

#include <stdlib.h>

#include "base/report.h"

#define FOR_EACH_ENTRY(entry, imports)                                                             \
    for (import_t *entry = TAILQ_FIRST(&(imports)->entries), *following;                           \
         entry && (following = TAILQ_NEXT(entry, link), true); entry = following)

void imports_init(imports_t *imports, size_t most_entries, size_t most_bytes)
{
    *imports = (imports_t){.most_entries = most_entries, .most_bytes = most_bytes};
    TAILQ_INIT(&imports->entries);
}

static void drop(imports_t *imports, import_t *entry)
{
    if (entry->mapping) {
        entry->mc->unimport_memory(entry->context, entry->mapping, entry->origin.bytes);
        imports->statistics.bytes -= entry->origin.bytes;
    }
    imports->statistics.entries--;
    TAILQ_REMOVE(&imports->entries, entry, link);
    free(entry);
}

static void invalidate(imports_t *imports, import_t *entry)
{
    imports->statistics.invalidations += !entry->gone;
    entry->gone = true;
    if (entry->call == imports->call)
        imports->doomed = true;
    else
        drop(imports, entry);
}

/* Pinned entries all come before the others. */
static void make_room(imports_t *imports, size_t entries, size_t bytes)
{
    tutti_ipc_statistics_t *now = &imports->statistics;

    for (import_t *oldest = TAILQ_LAST(&imports->entries, import_list), *newer;
         oldest && oldest->call != imports->call &&
         (now->entries + entries > imports->most_entries ||
          now->bytes + bytes > imports->most_bytes);
         oldest = newer) {
        newer = TAILQ_PREV(oldest, import_list, link);
        now->evictions++;
        drop(imports, oldest);
    }
}

static bool same_owner(const origin_t *a, const origin_t *b)
{
    return a->peer == b->peer && a->memory == b->memory;
}

static bool same_allocation(const origin_t *a, const origin_t *b)
{
    return a->id == b->id && a->base == b->base && same_owner(a, b);
}

import_t *imports_find(imports_t *imports, const origin_t *origin, const void *context)
{
    FOR_EACH_ENTRY (entry, imports) {
        if (same_allocation(&entry->origin, origin) && entry->context == context) {
            TAILQ_REMOVE(&imports->entries, entry, link);
            TAILQ_INSERT_HEAD(&imports->entries, entry, link);
            entry->call = imports->call;
            return entry;
        }
    }
    return NULL;
}

tutti_status_t imports_add(imports_t *imports, const origin_t *origin, const tutti_mc_t *mc,
                           void *context, const tutti_ipc_handle_t *handle)
{
    /* A driver may refuse to map an address whose old allocation is still mapped. */
    FOR_EACH_ENTRY (entry, imports) {
        const origin_t *old = &entry->origin;

        if (same_owner(old, origin) && old->id != origin->id &&
            old->base < origin->base + origin->bytes && origin->base < old->base + old->bytes)
            invalidate(imports, entry);
    }
    make_room(imports, 1, origin->bytes);

    import_t *entry = malloc(sizeof *entry);
    if (!entry)
        return out_of_memory();

    void *mapping = NULL;
    tutti_status_t status =
        handle ? mc->import_memory(context, handle, origin->bytes, &mapping) : TUTTI_OK;
    if (status == TUTTI_ERR_UNSUPPORTED) {
        tutti_log(TUTTI_LOG_INFO, "rank %d's memory will come by way of the host: %s", origin->peer,
                  tutti_last_error());
        mapping = NULL;
    } else if (status != TUTTI_OK) {
        free(entry);
        return status;
    }
    *entry = (import_t){*origin, mc, context, mapping, .call = imports->call};
    TAILQ_INSERT_HEAD(&imports->entries, entry, link);
    imports->statistics.entries++;
    imports->statistics.bytes += mapping ? origin->bytes : 0;
    return TUTTI_OK;
}

void imports_forget(imports_t *imports, const origin_t *origin)
{
    FOR_EACH_ENTRY (entry, imports)
        if (same_allocation(&entry->origin, origin))
            invalidate(imports, entry);
}

void imports_unpin(imports_t *imports)
{
    imports->call++;
    if (imports->doomed) {
        FOR_EACH_ENTRY (entry, imports)
            if (entry->gone)
                drop(imports, entry);
    }
    imports->doomed = false;
    make_room(imports, 0, 0);
}

void imports_clear(imports_t *imports, const void *context, bool abandoned)
{
    FOR_EACH_ENTRY (entry, imports) {
        if (entry->context != context)
            continue;
        if (abandoned)
            entry->mapping = NULL;
        drop(imports, entry);
    }
}
