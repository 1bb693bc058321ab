/* Staging: a transfer of device memory that its transport does not reach goes by way of pinned
 * memory. Collectives (banks.h), send and recv (pieces.h) and the exporter all stage with this.
 *
 *   to send      staged_fill, staged_bind, and post the transfer
 *   to receive   staged_bind, post the transfer, and once it is over staged_drain */
#pragma once

#include "memory/device.h"

typedef struct {
    char *pinned;  /* the owner provides it */
    bool pageable; /* it has had to make do with ordinary memory, and so waits for its copies */
    void *mark;    /* after the latest copy into or out of it */
} staged_t;

/* `memory` is the type of the other end. Both only queue their copy, unless that is the host's:
 * then they wait for the queue. A drain that is `followed` by another needs no mark of its own, if
 * the owner always waits for both. */
tutti_status_t staged_fill(staged_t *staged, device_context_t *device, const void *from,
                           tutti_memory_t memory, size_t bytes);
tutti_status_t staged_drain(staged_t *staged, device_context_t *device, void *to,
                            tutti_memory_t memory, size_t bytes, bool followed);

/* TUTTI_IN_PROGRESS until its copies are over. */
static inline tutti_status_t staged_test(staged_t *staged, const device_context_t *device)
{
    return device_passed(device, &staged->mark);
}

/* Likewise, and then points the transfer at the pinned memory. */
tutti_status_t staged_bind(staged_t *staged, const device_context_t *device,
                           tutti_transfer_t *transfer);
