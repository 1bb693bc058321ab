/* The IPC handle cache: peers' allocations that this rank has mapped, for every type of memory. */
#pragma once

#include <sys/queue.h>
#include <tutti/mc.h>

/* An allocation as its owner knows it. Addresses are used again, so the id is part of the key. */
typedef struct {
    int32_t peer;
    uint32_t memory;
    uint64_t base, bytes, id;
} ipc_key_t;

typedef struct ipc_mapping {
    ipc_key_t key;
    const tutti_mc_t *mc;
    void *context;
    char *mapping; /* NULL: it is out of reach, and not worth asking for again */
    uint64_t call; /* the latest that used it */
    bool stale;
    TAILQ_ENTRY(ipc_mapping) link;
} ipc_mapping_t;

/* What the call under way has used is pinned, even past the bounds. */
typedef struct {
    TAILQ_HEAD(ipc_mapping_list, ipc_mapping) entries; /* the latest to be used comes first */
    size_t most_entries, most_bytes;
    uint64_t call;
    bool has_stale; /* a pinned entry is stale */
    tutti_ipc_statistics_t statistics;
} ipc_cache_t;

void ipc_cache_init(ipc_cache_t *cache, size_t most_entries, size_t most_bytes);

/* Pins what it finds. `context` is the MC's that would have mapped it. */
ipc_mapping_t *ipc_cache_find(ipc_cache_t *cache, const ipc_key_t *key, const void *context);

/* Maps an allocation, pinned, in place of any that has had its addresses. With no handle it is
 * out of reach. */
tutti_status_t ipc_cache_add(ipc_cache_t *cache, const ipc_key_t *key, const tutti_mc_t *mc,
                             void *context, const tutti_ipc_handle_t *handle);

/* Its owner has freed it. */
void ipc_cache_forget(ipc_cache_t *cache, const ipc_key_t *key);

/* When a call is over, and no queued work reads a mapping. */
void ipc_cache_unpin(ipc_cache_t *cache);

/* Drops the entries of one context, and unmaps them unless they are to be `abandoned`. */
void ipc_cache_clear(ipc_cache_t *cache, const void *context, bool abandoned);
