/* The IPC handle cache: peers' allocations that this rank has mapped, for every type of memory. */
#pragma once

#include <sys/queue.h>
#include <tutti/mc.h>

/* An allocation as its owner knows it. Addresses are used again, so the id is part of the key. */
typedef struct {
    int32_t peer;
    uint32_t memory;
    uint64_t base, bytes, id;
} origin_t;

typedef struct import {
    origin_t origin;
    const tutti_mc_t *mc;
    void *context;
    char *mapping; /* NULL: it is out of reach, and not worth asking for again */
    uint64_t call; /* the latest that used it */
    bool gone;
    TAILQ_ENTRY(import) link;
} import_t;

/* What the call under way has used is pinned, even past the bounds. */
typedef struct {
    TAILQ_HEAD(import_list, import) entries; /* the latest to be used comes first */
    size_t most_entries, most_bytes;
    uint64_t call;
    bool doomed; /* a pinned entry is gone */
    tutti_ipc_statistics_t statistics;
} imports_t;

void imports_init(imports_t *imports, size_t most_entries, size_t most_bytes);

/* Pins what it finds. `context` is the MC's that would have mapped it. */
import_t *imports_find(imports_t *imports, const origin_t *origin, const void *context);

/* Maps an allocation, pinned, in place of any that has had its addresses. With no handle it is
 * out of reach. */
tutti_status_t imports_add(imports_t *imports, const origin_t *origin, const tutti_mc_t *mc,
                           void *context, const tutti_ipc_handle_t *handle);

/* Its owner has freed it. */
void imports_forget(imports_t *imports, const origin_t *origin);

/* When a call is over, and no queued work reads a mapping. */
void imports_unpin(imports_t *imports);

/* Drops the entries of one context, and unmaps them unless they are to be `abandoned`. */
void imports_clear(imports_t *imports, const void *context, bool abandoned);
