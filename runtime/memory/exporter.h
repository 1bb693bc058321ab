/* The exporter lends buffers in place of their bytes, and serves their readers' requests (ipc.h).
 * It always can, since the rank stays in the round until every reader has released them. */
#pragma once

#include "memory/ipc.h"
#include "memory/staging.h"

/* It is in the memory of the exporter's device context. */
typedef struct {
    const route_t *route;
    const int *readers;
    int reader_count;
    const char *start;
    size_t bytes;
    uint64_t tag;
    const tutti_allocation_t *allocation; /* NULL: it cannot be mapped */
} lent_buffer_t;

typedef struct {
    ipc_t *ipc;
    int rank;
    const device_context_t *host; /* and the team's other contexts, which follow it */
    size_t next_checked;

    /* The call under way. */
    device_context_t *device;
    ARRAY(lent_buffer_t) lent;
    size_t released;               /* how many of those are known to be back */
    ARRAY(ipc_message_t) requests; /* for bytes; the rest serves the first */
    enum { SERVING_IDLE, SERVING_STAGED, SERVING_POSTED } serving;
    staged_t staged;
    tutti_transfer_t transfer;
} exporter_t;

/* Sends the reference. Nothing that is queued may write to the buffer any more. */
tutti_status_t exporter_lend(exporter_t *exporter, const lent_buffer_t *buffer, bool writable,
                             int *awaited);

/* Waits for the readers of all that is lent. */
tutti_status_t exporter_reclaim(exporter_t *exporter, int *awaited);

/* Takes an IPC_ASK_HANDLE or an IPC_ASK_BYTES. exporter_progress sends the bytes. */
tutti_status_t exporter_take_request(exporter_t *exporter, const ipc_message_t *request);
tutti_status_t exporter_progress(exporter_t *exporter, int *awaited);

/* For a message to a peer that has been heard from. Without one, it becomes an IPC_NO_HANDLE. */
tutti_status_t exporter_add_handle(exporter_t *exporter, const device_context_t *device,
                                   const tutti_allocation_t *allocation, ipc_message_t *message);

enum { EXPORTS_CHECKED_BY_A_CALL = 4 };

/* Checks up to `most` of the process's exports, and tells peers of those that have been freed. */
tutti_status_t exporter_sweep(exporter_t *exporter, size_t most);

void exporter_free(exporter_t *exporter);
