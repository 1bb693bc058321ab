/* Nothing here blocks. A function that gives TUTTI_IN_PROGRESS is called again, and if it has an
 * `awaited`, sets that to the peer that holds it up or that it has failed on. */
#pragma once

#include "transport/route.h"

static inline tutti_status_t unless_waiting(tutti_status_t status)
{
    return status == TUTTI_IN_PROGRESS ? TUTTI_OK : status;
}

static inline tutti_status_t awaiting(int *awaited, int peer, tutti_status_t status)
{
    if (status != TUTTI_OK)
        *awaited = peer;
    return status;
}

static inline tutti_status_t transfer_poll(const route_t *route, const tutti_transfer_t *transfer)
{
    if (transfer->status == TUTTI_IN_PROGRESS)
        route->tl->progress(route->context, false);
    return transfer_status(route, transfer);
}
