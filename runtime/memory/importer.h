/* The importer gets at the bytes behind a reference (ipc.h), and holds a peer's message for as long
 * as the device's queue may read it. It holds at most one message of each peer. */
#pragma once

#include "ipc/cache.h"
#include "memory/device.h"
#include "memory/ipc.h"

typedef struct {
    int peer;
    bool mapped;
    bool finished; /* all the work that reads it has been queued */
    char *copy;    /* of its bytes, where it could not be mapped and had no place to go */
} held_message_t;

typedef struct {
    ipc_t *ipc;
    ipc_cache_t cache;
    bool reads; /* by a single copy, where it can */

    /* The call under way. It maps only its own context's memory, so the host opens no driver. */
    device_context_t *device;
    ARRAY(held_message_t) held;
    bool any_finished;
    bool refused; /* it has had to ask for the bytes of host memory */
    enum {
        ASKED_NOTHING,
        ASKED_HANDLE,
        ANSWERED,
        ASKED_BYTES
    } asked; /* about the latest reference */
    tutti_transfer_t fetch;
    tutti_status_t failure; /* to map the answer, which whoever polls for messages may have taken */
    char error[256];
} importer_t;

static inline ipc_mapper_t device_mapper(const device_context_t *device)
{
    return (ipc_mapper_t){device->mc, device->mc_context, &device->device};
}

/* Waits for `peer`, until `*data` is a mapping of its buffer or else a copy in host memory. The
 * copy is made at `to`, unless that is NULL. */
tutti_status_t importer_follow(importer_t *importer, int peer, const reference_t *reference,
                               size_t bytes, uint64_t tag, char *to, char **data);

/* Takes any message that asks for nothing. */
tutti_status_t importer_take_reply(importer_t *importer, const ipc_message_t *reply);

/* NULL: it holds no message of that peer. */
held_message_t *importer_find(const importer_t *importer, int peer);

/* A peer whose buffer it has mapped and holds, or -1. */
int importer_mapped_peer(const importer_t *importer);
/* Likewise, but only one that has failed. */
int importer_failed_peer(const importer_t *importer);

/* Releases the peer's oldest message, held or not: at once, or at the next importer_fence. */
tutti_status_t importer_release(importer_t *importer, int peer);
tutti_status_t importer_release_later(importer_t *importer, int peer);

/* Waits until the queue is idle. What it has read from peers may then be passed on. */
tutti_status_t importer_fence(importer_t *importer, int *awaited);

void importer_free(importer_t *importer);
