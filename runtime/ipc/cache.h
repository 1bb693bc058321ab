/* A team's use of the process's IPC handle cache, which serves every type of memory. */
#pragma once

#include <tutti/mc.h>

#include "ipc/process.h"

/* An MC's context. Those with the same MC and device see each other's mappings. */
typedef struct {
    const tutti_mc_t *mc;
    void *context;
    const tutti_device_t *device; /* its address tells one mapper from another */
} ipc_mapper_t;

typedef struct {
    struct ipc_mapping *entry;
    ipc_mapper_t mapper;
} ipc_pin_t;

/* What the call under way has used is pinned, even past the bounds. */
typedef struct {
    ipc_process_t *process;
    size_t most_entries, most_bytes;
    ARRAY(ipc_pin_t) pins;
    struct ipc_mapping *dropped;   /* to unmap, as the lock is given up */
    tutti_ipc_statistics_t counts; /* of what this team has done */
} ipc_cache_t;

/* Pins what it finds, and else gives TUTTI_IN_PROGRESS. A NULL mapping is out of reach. */
tutti_status_t ipc_cache_find(ipc_cache_t *cache, const ipc_key_t *key, ipc_mapper_t mapper,
                              char **mapping);

/* Maps an allocation of `peer`, pinned, in place of any that has had its addresses. With no handle,
 * or one that does not open, it is out of reach. */
tutti_status_t ipc_cache_add(ipc_cache_t *cache, const ipc_key_t *key, int peer,
                             ipc_mapper_t mapper, const tutti_ipc_handle_t *handle);

/* Its owner has freed it. */
void ipc_cache_forget(ipc_cache_t *cache, const ipc_key_t *key);

/* When a call is over, and no queued work reads a mapping. */
void ipc_cache_unpin(ipc_cache_t *cache);

/* Before a mapper's context is closed: drops its pins and what it has mapped. That is unmapped
 * unless it is to be `abandoned`. */
void ipc_cache_leave(ipc_cache_t *cache, const tutti_device_t *device, bool abandoned);

tutti_ipc_statistics_t ipc_cache_statistics(ipc_cache_t *cache);

/* After an export or import of `rank`'s memory has failed: TUTTI_OK, if the bytes may be staged. */
tutti_status_t ipc_settle_for_staging(const tutti_mc_t *mc, tutti_status_t status, int rank);
